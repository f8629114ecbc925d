import io
import tarfile
from unittest import mock

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.sandbox import archive
from harness.sandbox.archive import MAX_BYTES, MAX_FILES, read_one_file, read_volume
from tests.sandbox.archives import archive_of, entry

ROOT = entry("out", kind=tarfile.DIRTYPE)
EVENTS = entry("out/events.jsonl", b"so far\n")
RECORDS = ["events.jsonl", "state.json", "received.jsonl", "image-1.png", "image-9999.webp"]
LOOKALIKES = ["../events.jsonl", "/events.jsonl", "a/events.jsonl", "events.jsonl\n", "image-1.svg", "spec.json"]
IRREGULAR = [tarfile.SYMTYPE, tarfile.LNKTYPE, tarfile.CHRTYPE, tarfile.BLKTYPE, tarfile.FIFOTYPE, tarfile.DIRTYPE]

names = st.sampled_from(RECORDS + LOOKALIKES) | st.text("ab./\\\x1b\né", min_size=1, max_size=120).map("x{}x".format)
kinds = st.just(tarfile.REGTYPE) | st.sampled_from(IRREGULAR)
listings = st.dictionaries(names, st.tuples(st.binary(max_size=40), kinds), max_size=8)


def volume_of(listing):
    return archive_of(ROOT, *(entry(f"out/{name}", *file) for name, file in listing.items()))


@given(listings)
def test_just_the_regular_records_are_kept(listing):
    volume = read_volume(io.BytesIO(volume_of(listing)))
    regular = {name: content for name, (content, kind) in listing.items() if kind == tarfile.REGTYPE}
    assert volume.files == {name: content for name, content in regular.items() if name in RECORDS}
    assert (volume.problem is None) == (len(regular) == len(listing))
    assert (volume.problem or "").isprintable()


@given(st.dictionaries(st.sampled_from(RECORDS), st.binary(max_size=40)))
def test_no_more_than_the_limits_is_ever_kept(files):
    with mock.patch.multiple(archive, MAX_BYTES=50, MAX_FILES=3):
        volume = read_volume(io.BytesIO(volume_of({name: (content,) for name, content in files.items()})))
    assert len(volume.files) <= 3
    assert sum(map(len, volume.files.values())) <= 50
    assert (volume.problem is None) == (volume.files == files)


@given(listings, st.data())
def test_a_damaged_stream_is_a_tar_error_or_a_volume_of_records(listing, data):
    damaged = bytearray(volume_of(listing).rstrip(b"\0"))
    damaged[data.draw(st.integers(0, len(damaged) - 1))] = data.draw(st.integers(0, 255))
    try:
        volume = read_volume(io.BytesIO(damaged[: data.draw(st.integers(0, len(damaged)))]))
    except tarfile.TarError:
        return
    assert set(volume.files) <= set(RECORDS)


@pytest.mark.parametrize("kind", IRREGULAR)
def test_a_device_or_a_link_is_named_and_not_read(kind):
    volume = read_volume(io.BytesIO(archive_of(ROOT, entry("out/state.json", kind=kind), EVENTS)))
    assert volume.problem == "The cell left 'state.json' in its volume, which is not a regular file."
    assert volume.files == {"events.jsonl": b"so far\n"}
    assert read_one_file(io.BytesIO(archive_of(entry("events.jsonl", kind=kind)))) is None


@pytest.mark.parametrize(("count", "problem"), [(MAX_FILES, None), (MAX_FILES + 1, "the limit of 1,000 files")])
def test_the_limit_on_files(count, problem):
    volume = read_volume(io.BytesIO(archive_of(ROOT, *(entry(f"out/{number}") for number in range(count)))))
    assert volume.problem == (problem and f"The cell's volume passed {problem}.")


def test_a_huge_file_is_refused_by_its_header_alone():
    huge, _ = entry("out/events.jsonl")
    huge.size = MAX_BYTES + 1
    assert "64 MiB" in read_volume(io.BytesIO(huge.tobuf())).problem
    assert read_one_file(io.BytesIO(huge.tobuf())) is None
