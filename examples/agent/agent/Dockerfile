# Any image with /bin/sh will do. BASE is the Debian that conch-eval already has, and host-ca.pem the host's CAs.
ARG BASE
FROM ${BASE}
ARG PIP_INDEX_URL
COPY agent.py host-ca.pem /
RUN apt-get update && apt-get install --yes --no-install-recommends python3-venv \
 && python3 -m venv /opt/agent \
 && /opt/agent/bin/pip install --no-cache-dir --cert /host-ca.pem 'pydantic-ai-slim[openai,mcp]==2.82.0'
