"""The watcher vouches only for a volume that is within its limits."""

import asyncio
import base64

import pytest

from harness.contract.events import EVENTS
from harness.sandbox.archive import MAX_BYTES, MAX_FILES
from harness.sandbox.docker.watcher import VolumeWatcher
from tests.gateway.wire import run


class Answers:
    """A stream that gives these parts, and then hangs."""

    def __init__(self, *parts):
        self._parts, self.sent, self.closed = list(parts), [], False

    async def write(self, data):
        self.sent.append(data)

    async def read(self):
        return self._parts.pop(0) if self._parts else await asyncio.Future()

    def close(self):
        self.closed = True


def test_it_asks_only_for_the_events_that_are_new():
    stream = Answers(
        b"\n", base64.b64encode(b"one\n"), b" f4\n", base64.b64encode(b"two") + b" f7 f%d\n" % (MAX_BYTES - 7)
    )
    watcher = VolumeWatcher(stream)
    assert [run(watcher.read()).files for _ in range(3)] == [{}, {EVENTS: b"one\n"}, {EVENTS: b"one\ntwo"}]
    assert stream.sent == [b"0\n", b"0\n", b"4\n"]


@pytest.mark.parametrize(
    "parts",
    [
        pytest.param([b" f1 f%d\n" % MAX_BYTES], id="too large"),
        pytest.param([b" f0" * (MAX_FILES + 1) + b"\n"], id="too many"),
        pytest.param([b" d4096\n"], id="a folder"),
        pytest.param([b" l11\n"], id="a link"),
        pytest.param([b" f1", b""], id="ended"),
        pytest.param([b" f1"], id="silent"),
        pytest.param([b"OCI runtime exec failed\n"], id="never started"),
    ],
)
def test_any_other_answer_is_its_last(parts):
    stream = Answers(*parts)
    watcher = VolumeWatcher(stream)
    assert [run(watcher.read()), run(watcher.read())] == [None, None]
    assert (len(stream.sent), stream.closed) == (1, True)
