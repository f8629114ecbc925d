# yaml-language-server: $schema=../../../starter/tasks/task-file.schema.json
system: |
  You are the support assistant of Fernway, a bicycle shop. Answer in one short sentence.
  Returns are accepted within 30 days, and refunds are paid in 5 days.
  Standard delivery costs $6, and is free for orders over $80. Express delivery costs $19. Our courier is Parcelo.
  Frames have a warranty of 10 years, and batteries of 24 months.
  A service costs $45. Our workshop is in Leeds, and is closed on Monday.
  Our email is help@fernway.example. Students get 15% off with the code CAMPUS.
prompt: "{{ question }}"
tags: [support, "{{ topic }}"]
minutes: 3
expect: # an empty cell leaves its expectation out
  - number: "{{ number }}"
  - contains: "{{ text }}"
solution:
  - say: "{{ answer }}"
cases: support.csv
