ARG BASE=debian:12-slim
FROM ${BASE}
# This step is the same in each task that has it, so they share its layer.
RUN apt-get update \
 && apt-get install --yes --no-install-recommends python3 git curl \
 && rm -rf /var/lib/apt/lists/*
COPY shop.py /opt/
WORKDIR /app
ENTRYPOINT ["/bin/sh", "-c", "python3 /opt/shop.py & exec \"$@\"", "sh"]
