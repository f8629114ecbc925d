cases:
  - id: where
    prompt: ["Where is my order?", "It is 1042."]
    expect:
      - {called: get_order, with: {number: "1042"}}
    solution:
      - say: What is its number?
      - {call: get_order, with: {number: "1042"}}
      - say: It is due on Thursday.
