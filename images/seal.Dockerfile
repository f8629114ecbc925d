# The first step of every pod on a cluster. Nothing of a suite's is in it, and its other layers are the cell's.
ARG BASE
FROM ${BASE}
COPY seal.py /seal.py
