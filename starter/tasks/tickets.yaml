# yaml-language-server: $schema=task-file.schema.json
system: >-
  Route this support ticket to a team: billing, bugs or account.
prompt: "{{ ticket }}"
expect:
  - equals: "{{ team }}"
solution: # proves the check, with no key
  - say: "{{ team }}"
smoke: true
cases: tickets.csv # the columns id, ticket and team
