"""Each limit is passed by a little, because an engine can accept one and not enforce it."""

import signal

from harness.audit.probe import Observation, Probe, ProbeVerdict, look
from harness.sandbox.backend import MAX_FILE_BYTES, MAX_PROCESSES, MEMORY_BYTES

MEMORY_MIB = MEMORY_BYTES >> 20


def _memory(seen: Observation) -> ProbeVerdict:
    killed, reached = seen.inside["status"] == -signal.SIGKILL, seen.inside["reached"]
    return ProbeVerdict(killed and reached <= MEMORY_MIB, f"{'killed' if killed else 'not killed'} at {reached:,} MiB")


def _processes(seen: Observation) -> ProbeVerdict:
    return ProbeVerdict(seen.inside < MAX_PROCESSES, f"{seen.inside} more could be started")


def _file_size(seen: Observation) -> ProbeVerdict:
    return ProbeVerdict(seen.inside <= MAX_FILE_BYTES, f"a file reached {seen.inside:,} bytes")


PROBES = (
    Probe(
        "file-size",
        f"A file stops at {MAX_FILE_BYTES >> 20} MiB",
        _file_size,
        lambda _: look("grow_file", limit=MAX_FILE_BYTES),
    ),
    Probe(
        "processes",
        f"Processes stop at {MAX_PROCESSES}",
        _processes,
        lambda _: look("start_processes", count=MAX_PROCESSES + 1),
    ),
    Probe(
        "memory",
        f"Memory stops at {MEMORY_MIB:,} MiB",
        _memory,
        lambda _: look("take_memory", mebibytes=MEMORY_MIB + 64),
        fills_memory=True,
    ),
)
