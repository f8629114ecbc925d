# The runtime of every cell: Debian's Python and Chromium, and the locked libraries.
# harness/images/build.py adds Conch, the driver and the fixtures as one more layer.
ARG BASE

FROM ${BASE} AS system
# Chromium asks for two desktop helpers that a headless shell never runs, and they pull in 200 MB of
# graphics drivers. An empty package stands in for them, which leaves apt usable in later layers.
RUN mkdir -p /tmp/no-desktop/DEBIAN \
 && printf '%s\n' 'Package: no-desktop' 'Version: 1' 'Architecture: all' 'Maintainer: conch-evals' \
      'Provides: x11-utils, xdg-utils' 'Description: stands in for desktop helpers' > /tmp/no-desktop/DEBIAN/control \
 && dpkg-deb --build /tmp/no-desktop && dpkg --install /tmp/no-desktop.deb \
 && apt-get update \
 && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends \
      python3 python3-pip-whl chromium-headless-shell fonts-dejavu-core libatomic1 \
 && apt-get clean && rm -rf /var/lib/apt/lists/* /tmp/* \
 && useradd --uid 10001 --no-create-home --home-dir /tmp cell \
 && install --directory --owner 10001 /out

# The host's CA bundle and index settings reach this stage alone, never the final image.
FROM system AS libraries
ARG PIP_INDEX_URL
COPY cell.txt host-ca.pem /build/
RUN python3 -m venv --without-pip /opt/venv \
 && /opt/venv/bin/python "$(echo /usr/share/python-wheels/pip-*.whl)/pip" install \
      --no-cache-dir --cert /build/host-ca.pem --require-hashes --no-deps --requirement /build/cell.txt

FROM system
COPY --from=libraries /opt/venv /opt/venv
# Python's zoneinfo reads the system's time zones. Without them, stock Django answers every page with 500.
RUN apt-get update \
 && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends tzdata \
 && apt-get clean && rm -rf /var/lib/apt/lists/*
