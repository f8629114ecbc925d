# Adds the packages of a suite's `npx` entries. They run on the Node in Playwright's wheel, since Debian 12 has Node 18.
ARG BASE

# That wheel has no npm. Debian's is unpacked, not installed, which is quicker and brings no second Node.
FROM ${BASE} AS npm
RUN apt-get update && apt-get install --yes --no-install-recommends --download-only -o Dir::Cache::Archives=/tmp npm \
 && for package in /tmp/npm_*.deb /tmp/node-*.deb; do dpkg-deb --extract "$package" /opt/npm || exit; done \
 && rm -rf /var/lib/apt/lists/* /tmp/*

# npm, the host's CA bundle and its registry setting reach this stage alone, never the final image.
FROM npm AS packages
ARG NPM_CONFIG_REGISTRY
COPY . /build/
RUN /opt/venv/bin/python /build/install_npx.py

FROM ${BASE}
COPY --from=packages /opt/npx /opt/suite
