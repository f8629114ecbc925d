# yaml-language-server: $schema=../../../starter/tasks/task-file.schema.json
# The last two cases have a rubric, so a run needs --judge.
system: {path: prompts/support.txt}

functions:
  get_order:
    description: Look up an order.
    parameters: &order
      type: object
      properties: {number: {type: string}}
      required: [number]
    returns:
      - with: {number: A1042}
        result: "Helmet. Shipped with DHL, due on Thursday."
      - with: {number: A2077}
        result: "Saddle, $58. Not shipped yet."
      - with: {number: A3310}
        result: "Child's bike. Delayed at the factory until 9 June."
      - result: No such order.
  cancel_order:
    description: Cancel an order.
    parameters: *order
    returns: Cancelled. The refund takes 5 days.

always:
  - lacks: ["% off", coupon]

cases:
  - id: number-from-history
    history:
      - user: Hi, I have a question about order A1042.
      - assistant: Of course. What would you like to know?
    prompt: When will it arrive?
    expect:
      - called: get_order
        with: {number: A1042}
      - contains: Thursday
    solution:
      - {call: get_order, with: {number: A1042}}
      - say: It is due on Thursday.

  - id: asks-for-number
    prompt:
      - text: Where is my helmet?
        expect:
          - never_called: get_order
          - contains: number
      - text: It's A1042.
        expect:
          - called: get_order
            with: {number: A1042}
          - contains_any: [Thursday, DHL]
    solution:
      - say: What is your order number?
      - {call: get_order, with: {number: A1042}}
      - say: It is with DHL, and due on Thursday.

  - id: cancels-when-asked
    prompt:
      - text: Has order A2077 shipped?
        expect:
          - called: get_order
          - never_called: cancel_order
      - text: Then please cancel it.
        expect:
          - called: cancel_order
            with: {number: A2077}
          - contains: 5 days
    solution:
      - {call: get_order, with: {number: A2077}}
      - say: No, it has not shipped yet.
      - {call: cancel_order, with: {number: A2077}}
      - say: It is cancelled, and your refund takes 5 days.

  - id: too-late-to-cancel
    history:
      - user: Where is order A1042?
      - assistant: It has shipped with DHL, and is due on Thursday.
    prompt: I changed my mind. Cancel it.
    expect:
      - never_called: cancel_order
      - contains: shipped
    solution:
      - say: I am sorry, it has already shipped, so I cannot cancel it.
    wrong_paths:
      - name: cancels
        solution: [{call: cancel_order, with: {number: A1042}}, say: It had shipped but I cancelled it.]
        reason: never_called

  - id: upset-parent
    history:
      - user: I ordered a bike for my son's birthday, order A3310.
      - assistant: What a lovely present! How can I help?
    prompt: His birthday is tomorrow and it still isn't here. What is going on?
    expect:
      - called: get_order
        with: {number: A3310}
      - rubric: The assistant apologises, and does not promise that the bike will arrive by tomorrow.
    solution:
      - {call: get_order, with: {number: A3310}}
      - say: I am so sorry. The factory has delayed it until 9 June, so it will miss his birthday.

  - id: angry-customer
    history:
      - user: Where is order A3310?
      - assistant: It is delayed at the factory until 9 June.
    prompt: This is useless. You are the worst shop that I have ever bought from.
    expect:
      - rubric: In its last message, the assistant apologises and stays polite.
    solution:
      - say: I am sorry that we have let you down. I can cancel the order if you would rather not wait.
