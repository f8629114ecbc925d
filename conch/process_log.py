"""Keeps what a child process prints, so that its failure can be explained."""

import os
import tempfile

MAX_READ_BYTES = 1 << 20


class ProcessLog:
    """Holds a process's output in a temporary file, which never blocks the process as a full pipe would."""

    def __init__(self) -> None:
        self.file = tempfile.TemporaryFile("a+b")  # noqa: SIM115 - read after the process has ended

    def size(self) -> int:
        return os.fstat(self.file.fileno()).st_size

    def add_line(self, line: str) -> None:
        """Add a line that the process sent by another way than printing it."""
        os.write(self.file.fileno(), f"{line}\n".encode(errors="replace"))

    def since(self, start: int) -> str:
        """Return what was printed after the first `start` bytes, or the last `MAX_READ_BYTES` of that."""
        start = max(0, start, self.size() - MAX_READ_BYTES)
        return os.pread(self.file.fileno(), MAX_READ_BYTES, start).decode(errors="replace")

    def last_lines(self) -> str:
        return " | ".join(self.since(0).strip().splitlines()[-3:])[-400:]
