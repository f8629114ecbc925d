import asyncio
import struct
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.contract.frames import MAX_FRAME_BYTES, Frame, FrameError, FrameKind, FrameReader, RequestHead
from harness.contract.outcomes import Fault
from harness.gateway.clock import Clock
from harness.gateway.relay_server import MAX_OPEN_REQUESTS, MAX_REQUESTS, RelayServer

HEAD = RequestHead(method="POST", target="/", headers={}, length=0).model_dump_json().encode() + b"\n"
frames = st.builds(Frame, st.sampled_from(FrameKind), st.integers(0, 2**32 - 1), st.binary(max_size=50))


def request(number):
    return Frame(FrameKind.REQUEST, number, HEAD).encode()


def read(pieces):
    reader = FrameReader()
    return [frame for piece in pieces for frame in reader.feed(piece)]


class Cell:
    """Both ends of a switchboard: a cell that sends `pieces`, and a gateway that counts its requests."""

    def __init__(self, pieces):
        self.clock, self.charges, self.handled, self._pieces = Clock(60), [], 0, iter(pieces)

    async def read(self):
        await asyncio.sleep(0)
        return next(self._pieces, b"")

    async def write(self, data):
        pass

    async def handle(self, head, body, to):
        self.handled += 1

    def serve(self):
        asyncio.run(RelayServer(self, self).serve(b"{}"))
        return self.handled


@given(st.lists(frames, max_size=6), st.lists(st.integers(0, 400)))
def test_frames_survive_any_splitting(sent, cuts):
    data = b"".join(frame.encode() for frame in sent)
    assert read(data[start:end] for start, end in pairwise([0, *sorted(cuts), len(data)])) == sent


@given(st.lists(frames, max_size=3), frames, st.data())
def test_a_frame_cut_short_is_never_given(whole, last, data):
    part = last.encode()[: data.draw(st.integers(0, len(last.encode()) - 1))]
    assert read([*(frame.encode() for frame in whole), part]) == whole


@given(st.lists(st.binary(max_size=20) | frames.map(Frame.encode), max_size=6))
def test_any_bytes_give_their_own_frames_or_a_frame_error(pieces):
    try:
        found = read(pieces)
    except FrameError:
        return
    assert b"".join(pieces).startswith(b"".join(frame.encode() for frame in found))


@given(st.integers(MAX_FRAME_BYTES + 1, 2**32 - 1))
def test_an_oversize_frame_is_refused_by_its_header_alone(length):
    with pytest.raises(FrameError, match="over the 32 MiB limit"):
        read([struct.pack(">BII", FrameKind.REQUEST, 1, length)])


@given(st.lists(st.binary(min_size=1, max_size=20) | frames.map(Frame.encode) | st.integers(0, 3).map(request)))
def test_whatever_a_cell_sends_ends_no_more_than_that_cell(pieces):
    try:
        assert Cell(pieces).serve() <= len(pieces)
    except Fault as fault:
        assert fault.outcome.cause == "broke-limit"


def test_the_limit_on_requests():
    assert Cell(map(request, range(MAX_REQUESTS))).serve() == MAX_REQUESTS
    with pytest.raises(Fault, match="more than 1,000 requests"):
        Cell(map(request, range(MAX_REQUESTS + 1))).serve()


@pytest.mark.parametrize(
    ("sent", "reason"),
    [
        (b"".join(map(request, range(MAX_OPEN_REQUESTS + 1))), "more than 4 requests at once"),
        (request(1) * 2, "not a new request"),
        (Frame(FrameKind.CLOCK, 0, b"null").encode(), "not a new request"),
        (Frame(FrameKind.REQUEST, 1, b"[" * 100_000).encode(), "a broken head"),
        (Frame(FrameKind.ABORT, 1).encode() * (MAX_REQUESTS + 1), "more than 1,000 requests"),
    ],
    ids=["at-once", "same-number", "host-frame", "head", "aborts"],
)
def test_a_breach_of_the_protocol(sent, reason):
    with pytest.raises(Fault, match=reason):
        Cell([sent]).serve()
