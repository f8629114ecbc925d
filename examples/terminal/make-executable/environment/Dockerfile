ARG BASE=debian:12-slim
FROM ${BASE}
RUN useradd --create-home dev
COPY --chown=dev:dev backup.sh /home/dev/
RUN chmod 644 /home/dev/backup.sh
