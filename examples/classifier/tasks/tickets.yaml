# yaml-language-server: $schema=../../../starter/tasks/task-file.schema.json
# Routes the tickets of an imagined team-calendar app. A model wrote the tickets, and they are model-labelled.
system: {path: prompts/short.txt}
prompt: "{{ ticket }}"
response_schema:
  type: object
  properties:
    label: {type: string, enum: [billing, bug, account, feature, other]}
  required: [label]
expect:
  - json: {label: "{{ label }}"}
solution:
  - say: '{"label": "{{ label }}"}'
cases: tickets.csv
