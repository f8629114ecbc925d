# yaml-language-server: $schema=../../../starter/tasks/task-file.schema.json
# A field up here is the default of every case.
system: You answer questions about a hardware shop's stock. Use the tools, and do not guess.
apps: [stock] # a server of mcp.json
smoke: true

cases:
  - id: in-stock
    prompt: How many hinges are in stock?
    expect:
      - called: count_stock
      - number: 275
    solution: # what the `reference` control does, so that `verify` can prove the case
      - call: count_stock
        with: {item: hinges}
      - say: We have 275.
