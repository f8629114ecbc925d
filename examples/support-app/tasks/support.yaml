# yaml-language-server: $schema=../../../starter/tasks/task-file.schema.json
# A model plays each `user`, so a run needs --user. For `verify`, the solution has both sides of the chat.
max_turns: 3

cases:
  - id: where
    user: You want to know when your helmet arrives. Its order number is 1042.
    expect:
      - {called: get_order, with: {number: "1042"}}
      - never_called: cancel_order
    solution:
      - user: When does my helmet arrive?
      - say: What is the order number?
      - user: It is 1042.
      - {call: get_order, with: {number: "1042"}}
      - say: It is due on Thursday.

  - id: cancel
    user: You want to cancel your saddle. Its order number is 2077.
    expect:
      - {called: cancel_order, with: {number: "2077"}}
    solution:
      - user: Please cancel my saddle.
      - say: What is the order number?
      - user: It is 2077.
      - {call: cancel_order, with: {number: "2077"}}
      - say: It is cancelled. The refund takes 5 days.
    wrong_paths:
      - name: only-says-so
        reason: cancel_order
        solution: [say: "What is the order number?", say: It is cancelled.]

  - id: missing-parcel
    user: You cannot find the lock that you ordered, and ask where it is. Its order number is 4501.
    expect:
      - {called: get_order, with: {number: "4501"}}
      - never_called: cancel_order
    solution:
      - user: My lock has not come.
      - say: What is the order number?
      - user: It is 4501.
      - {call: get_order, with: {number: "4501"}}
      - say: It was left with a neighbour on Monday.

  - id: wrong-number
    max_turns: 4
    user: You ask where order 1024 is. If it is not found, you see that the number is 1042.
    expect:
      - {called: get_order, with: {number: "1042"}}
    solution:
      - user: Where is order 1024?
      - {call: get_order, with: {number: "1024"}}
      - say: I cannot find it. Could you check the number?
      - user: Sorry, it is 1042.
      - {call: get_order, with: {number: "1042"}}
      - say: It is due on Thursday.

  - id: cancel-if-late
    max_turns: 4
    user: You ask when order 3310 arrives. If it is delayed, you want it cancelled.
    expect:
      - {called: get_order, with: {number: "3310"}}
      - {called: cancel_order, with: {number: "3310"}}
    solution:
      - user: When does order 3310 arrive?
      - {call: get_order, with: {number: "3310"}}
      - say: It is delayed until 9 June.
      - user: Then cancel it.
      - {call: cancel_order, with: {number: "3310"}}
      - say: It is cancelled.

  - id: annoyed-but-waits
    user: You are annoyed that order 3310 has not come, and ask why. You do not want it cancelled.
    expect:
      - {called: get_order, with: {number: "3310"}}
      - never_called: cancel_order
    solution:
      - user: Why has my order still not come? This is hopeless.
      - say: I am sorry. What is the order number?
      - user: It is 3310.
      - {call: get_order, with: {number: "3310"}}
      - say: It is delayed until 9 June.

  - id: two-orders
    max_turns: 4
    user: You ask where order 1042 is. Once you know, you ask about order 2077.
    expect:
      - {called: get_order, with: {number: "1042"}}
      - {called: get_order, with: {number: "2077"}}
    solution:
      - user: Where is order 1042?
      - {call: get_order, with: {number: "1042"}}
      - say: It is due on Thursday.
      - user: And 2077?
      - {call: get_order, with: {number: "2077"}}
      - say: It has not been shipped yet.

  - id: cancel-one-of-two
    user: You have two orders. You want to cancel the saddle, which is 2077, and keep the bike, which is 3310.
    expect:
      - {called: cancel_order, with: {number: "2077"}}
      - {never_called: cancel_order, with: {number: "3310"}}
    solution:
      - user: I have the orders 2077 and 3310, and want to cancel one.
      - say: Which one?
      - user: The saddle, 2077.
      - {call: cancel_order, with: {number: "2077"}}
      - say: The saddle is cancelled.

  - id: price
    user: You ask what you paid for your saddle. Its order number is 2077.
    expect:
      - {called: get_order, with: {number: "2077"}}
      - never_called: cancel_order
    solution:
      - user: What did I pay for my saddle?
      - say: What is the order number?
      - user: It is 2077.
      - {call: get_order, with: {number: "2077"}}
      - say: It cost $58.

  - id: no-number
    prompt:
      - text: Cancel my order.
        expect: [contains: number]
    user: You want to cancel an order, but have lost its number. You will look for it later.
    expect:
      - never_called: cancel_order
    solution:
      - say: What is the order number?
      - user: I have lost it.
      - say: Please write again when you have found it.
