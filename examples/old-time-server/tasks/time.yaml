# yaml-language-server: $schema=../../../starter/tasks/task-file.schema.json
apps: [time]
cases:
  - id: tokyo-to-kolkata
    prompt: It is 14:50 in Tokyo. What time is it in Kolkata, on the 24-hour clock?
    expect:
      - called: convert_time
        with: {source_timezone: Asia/Tokyo, time: "14:50"}
      - contains: "11:20"
    solution:
      - call: convert_time
        with: {source_timezone: Asia/Tokyo, time: "14:50", target_timezone: Asia/Kolkata}
      - say: It is 11:20.
