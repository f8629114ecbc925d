# The last stage: all that changes from day to day. Checks and expected values are never part of it.
ARG BASE
FROM ${BASE}
COPY app /app
# A read-only root cannot cache bytecode.
RUN /opt/venv/bin/python -m compileall -q /app
ENV PATH=/opt/venv/bin:/usr/bin:/bin PYTHONPATH=/app HOME=/tmp LANG=C.UTF-8
