ARG BASE=debian:12-slim
FROM ${BASE}
COPY test.sh totals.csv /tests/
