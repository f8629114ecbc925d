"""Measures a running cell's volume and follows its events, without the cost of a download."""

import asyncio
import base64
import contextlib

from harness.contract.events import EVENTS
from harness.contract.spec import OUT
from harness.sandbox.archive import MAX_BYTES, MAX_FILES, Volume
from harness.sandbox.backend import Stream

ANSWER_SECONDS = 2.0
USER = "65534:65534"  # not the cell's, so that nothing in the cell can signal it, trace it or write to its output
_EVENT_BYTES = 4 << 20  # in one answer
# For each offset that it is sent, it writes one line: the events from there, and then each entry's type and size.
COMMAND = [
    "/bin/sh",
    "-c",
    f"""
PATH=/usr/bin:/bin
while read -r offset; do
    tail -c +$((offset + 1)) {OUT}/{EVENTS} 2>/dev/null | head -c {_EVENT_BYTES} | base64 -w0
    find {OUT} -mindepth 1 -maxdepth 1 -printf ' %y%s' || exit
    echo
done
""",
]


class VolumeWatcher:
    """Talks to `COMMAND`. It can only vouch for a volume: one that it cannot vouch for is downloaded and judged."""

    def __init__(self, stream: Stream) -> None:
        self._stream = stream
        self._events = b""
        self._gave_up = False

    async def read(self) -> Volume | None:
        """Return the events so far if the volume is within its limits. After any other answer, always `None`."""
        if not self._gave_up:
            with contextlib.suppress(TimeoutError, ValueError):
                async with asyncio.timeout(ANSWER_SECONDS):
                    return await self._ask()
            self.close()
        return None

    def close(self) -> None:
        self._gave_up = True
        self._stream.close()

    async def _ask(self) -> Volume:
        await self._stream.write(b"%d\n" % len(self._events))
        answer = bytearray()
        while not answer.endswith(b"\n"):
            part = await self._stream.read()
            answer += part
            if not part or len(answer) > 2 * _EVENT_BYTES:
                raise ValueError("the answer has no end")
        added, *entries = bytes(answer[:-1]).split(b" ")
        self._events += base64.b64decode(added)
        sizes = [int(entry.removeprefix(b"f")) for entry in entries]  # which raises for any but a regular file
        if len(sizes) > MAX_FILES or max(sum(sizes), len(self._events)) > MAX_BYTES:
            raise ValueError("the volume is over a limit")
        return Volume({EVENTS: self._events} if self._events else {})
