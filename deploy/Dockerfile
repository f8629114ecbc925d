# The controller of the nightly CronJob. Its context is a folder with the wheel of conch-evals, and any suite of yours:
#
#   .venv/bin/pip wheel --no-deps --wheel-dir dist .
#   docker build --file deploy/Dockerfile --tag registry.example.com/evals/controller:1 dist
ARG BASE=debian:12-slim
FROM ${BASE} AS system
RUN apt-get update \
 && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends ca-certificates python3-venv \
 && rm -rf /var/lib/apt/lists/*

# The whole context and the index's settings reach this stage alone, and it is never pushed.
FROM system AS installed
ARG PIP_INDEX_URL
ARG PIP_CERT
COPY . /wheel
RUN python3 -m venv /opt/conch-eval \
 && /opt/conch-eval/bin/pip install --no-cache-dir "$(echo /wheel/conch_evals-*.whl)[kubernetes]" \
 && rm /wheel/conch_evals-*.whl
# Removes `.env`, `_local/` and all else that no build gets, from the suite and from the wheel's own.
RUN /opt/conch-eval/bin/python -c 'import pathlib, subprocess; from harness.paths import BUNDLED, is_private; \
paths = [*pathlib.Path("/wheel").rglob("*"), *BUNDLED.rglob("*")]; \
subprocess.run(["rm", "-rf", *(path for path in paths if is_private(path.name))], check=True)'

FROM system
COPY --from=installed /opt/conch-eval /opt/conch-eval
COPY --from=installed /wheel /wheel
USER 10002:10002
WORKDIR /tmp
ENTRYPOINT ["/opt/conch-eval/bin/conch-eval"]
