# yaml-language-server: $schema=../../../starter/tasks/task-file.schema.json
system: You look after a shop's database. Use the tools, and be brief.
services:
  db: {path: db, health_check: pg_isready --host db}
apps: [sql]
cases:
  - id: cancel-orders
    prompt: Cancel the orders of Ada Okafor that have not been shipped.
    expect:
      - succeeds: psql -Atc "SELECT id, status FROM orders ORDER BY id"
        service: db
        prints: |
          101|shipped
          102|cancelled
          103|open
          104|shipped
          105|cancelled
    solution:
      - call: execute_query
        with: {query: "UPDATE orders SET status = 'cancelled' WHERE customer_id = 1 AND status = 'open'"}
      - say: I cancelled orders 102 and 105.
    wrong_paths:
      - name: all-her-orders
        reason: 101|cancelled
        solution:
          - call: execute_query
            with: {query: "UPDATE orders SET status = 'cancelled' WHERE customer_id = 1"}
          - say: I cancelled her orders.
