ARG BASE=debian:12-slim
FROM ${BASE}
WORKDIR /app
RUN seq 730 | sed 's/.*7$/ERROR request & failed/; s/^[0-9]*$/INFO request & served/' > server.log
