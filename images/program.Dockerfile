# Adds one program, Claude Code or Codex, to the runtime. Only the cells of that program use it.
ARG BASE

# The host's CA bundle and index settings reach this stage alone, never the final image.
FROM ${BASE} AS program
ARG PIP_INDEX_URL
COPY program.txt host-ca.pem /build/
# pip leaves out what the runtime has, so /added holds only what is new.
RUN /opt/venv/bin/python "$(echo /usr/share/python-wheels/pip-*.whl)/pip" install --root /added \
      --no-cache-dir --cert /build/host-ca.pem --require-hashes --no-deps --requirement /build/program.txt

FROM ${BASE}
COPY --from=program /added/opt/venv /opt/venv
