# yaml-language-server: $schema=../../../starter/tasks/task-file.schema.json
environment: {path: box, verifier: separate}
tools: [shell, read_file, write_file, list_files]
cases:
  - id: count-errors
    setup: seq 1000 | sed 's/7$/& ERROR/' > app.log
    prompt: Write the number of lines of app.log that say ERROR to count.txt.
    expect:
      - succeeds: test "$(cat count.txt)" = 100
    solution:
      - call: shell
        with: {command: grep -c ERROR app.log > count.txt}
