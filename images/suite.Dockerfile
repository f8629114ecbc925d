# Adds a suite's Debian packages, and a Python environment for each list in environments/.
# The packages of NAME.alone go into the environment of NAME.txt, without their dependencies.
# They are kept apart from Conch's locked libraries, so that neither can break the other.
ARG BASE

FROM ${BASE} AS system
COPY packages.txt /opt/suite/
RUN if [ -s /opt/suite/packages.txt ]; then \
      apt-get update && DEBIAN_FRONTEND=noninteractive xargs --arg-file /opt/suite/packages.txt \
        apt-get install --yes --no-install-recommends && apt-get clean && rm -rf /var/lib/apt/lists/*; \
    fi

# The host's CA bundle and index settings reach this stage alone, never the final image.
FROM system AS environments
ARG PIP_INDEX_URL
COPY . /build/
RUN for list in $(find /build -path '*/environments/*.txt'); do \
      venv="/opt/suite/$(basename "$list" .txt)" && /usr/bin/python3 -m venv --without-pip "$venv" \
      && install="$venv/bin/python $(echo /usr/share/python-wheels/pip-*.whl)/pip install" \
      && install="$install --no-cache-dir --cert /build/host-ca.pem" && alone="${list%.txt}.alone" \
      && $install --requirement "$list" \
      && if [ -f "$alone" ]; then $install --no-deps --requirement "$alone"; fi || exit; \
    done

FROM system
COPY --from=environments /opt/suite /opt/suite
