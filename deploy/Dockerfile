# The controller of the nightly CronJob. Its context is a folder with the wheel of conch-evals:
#
#   .venv/bin/pip wheel --no-deps --wheel-dir dist .
#   docker build --file deploy/Dockerfile --tag registry.example.com/evals/controller:1 dist
ARG BASE=debian:12-slim
FROM ${BASE}
ARG PIP_INDEX_URL
ARG PIP_CERT
COPY . /wheel
RUN apt-get update \
 && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends ca-certificates python3-venv \
 && rm -rf /var/lib/apt/lists/* \
 && python3 -m venv /opt/conch-eval \
 && /opt/conch-eval/bin/pip install --no-cache-dir "$(echo /wheel/conch_evals-*.whl)[kubernetes]"
USER 10002:10002
WORKDIR /tmp
ENTRYPOINT ["/opt/conch-eval/bin/conch-eval"]
