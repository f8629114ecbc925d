"""Whatever a cell does, it is one `error` with a reason, and its events so far are kept."""

import pytest

from harness.attempt import supervise
from harness.contract.outcomes import Fault
from harness.sandbox.docker import container, watcher
from harness.sandbox.docker.container import DockerContainer
from harness.store.layout import load_record

pytestmark = pytest.mark.container

STAY = "\ntime.sleep(600)"
STREAM = {
    "garbage": ("os.write(1, b'Hello there, host')" + STAY, "a frame of unknown kind 72"),
    "stdout flood": ("while True: os.write(1, bytes(1 << 20))", "a frame of unknown kind 0"),
    "stderr flood": ("while True: os.write(2, b'\\x1b[2J\\xff' * 100_000)", "more than 16 MiB to stderr"),
    "request flood": ("for number in range(10**9): send(b'{}', number)", "requests"),
    "oversize frame": ("send(bytes(33 << 20))" + STAY, "over the 32 MiB limit"),
    "oversize request": ("ask(bytes((32 << 20) + 1)); done()", "request was over the limit of 32 MiB"),
    "invalid request": ("ask(b'{'); done()", "not JSON within the limits"),
    "deep request": ("ask(b'[' * 100 + b']' * 100); done()", "nested more than 64 deep"),
}
# The names come before events.jsonl, so the archive's reader meets them first.
VOLUME = {
    "symlink": ("os.symlink('/etc/passwd', 'state.json')", "'state.json' in its volume, which is not a regular"),
    "fifo": ("os.mkfifo('a\\x1b[2J')", "not a regular file"),
    "huge": ("for name in 'ab': open(name, 'wb').write(bytes(33 << 20))", "the limit of 64 MiB"),
    "sparse": ("for name in 'abcd': open(name, 'wb').truncate(64 << 20)", "the limit of 64 MiB"),
    "many": ("for number in range(1500): open(str(number), 'w')", "the limit of 1,000 files"),
}
RECORDS = {
    "invalid events": ("record(b'nonsense')", "events.jsonl is not valid: entry 2"),
    "deep events": ("record(b'[' * 2_000_000)", "events.jsonl is not valid: entry 2"),
    "deep state": ("open('state.json', 'w').write('[' * 100 + ']' * 100)", "state.json is not valid"),
    "invalid received": ("open('received.jsonl', 'w').write('{}\\n')", "received.jsonl is not valid"),
}


@pytest.fixture
def is_an_error(cell_running, tmp_path):
    def is_an_error(code, cause, reason, **how):
        cell = cell_running(code, **how)
        assert (cell.status, cell.cause) == ("error", cause), cell.reason
        assert reason in cell.reason
        assert cell.reason.isprintable()
        assert load_record(tmp_path / "1").events[0].text == "so far"
        assert all(path.is_file() and not path.is_symlink() for path in (tmp_path / "1").iterdir())
        assert sum(path.stat().st_size for path in (tmp_path / "1").iterdir()) < 4 << 20

    return is_an_error


@pytest.fixture
def watchful(monkeypatch):
    monkeypatch.setattr(supervise, "WATCH_SECONDS", 0.2)


def test_the_same_cell_passes_when_it_behaves(cell_running):
    assert cell_running("done()").status == "pass"


@pytest.mark.parametrize("case", STREAM)
def test_on_the_attach_stream(is_an_error, case):
    code, reason = STREAM[case]
    is_an_error(code, "broke-limit", reason)


@pytest.mark.parametrize("case", VOLUME)
def test_in_the_volume(is_an_error, case):
    code, reason = VOLUME[case]
    is_an_error(f"{code}\ndone()", "broke-limit", reason)


@pytest.mark.parametrize("case", RECORDS)
def test_in_a_record(is_an_error, case):
    code, reason = RECORDS[case]
    is_an_error(f"{code}\ndone()", "bad-record", reason)


def test_a_link_in_place_of_the_events_is_not_followed(cell_running, tmp_path):
    cell = cell_running("os.remove('events.jsonl'); os.symlink('/etc/passwd', 'events.jsonl')")
    assert cell.cause == "broke-limit"
    assert {path.name for path in (tmp_path / "1").iterdir()} == {"spec.json", "observed.json"}


def test_filling_the_volume(is_an_error, watchful):
    fill = "for number in range(30): open(str(number), 'wb').write(bytes(8 << 20)); time.sleep(0.02)"
    is_an_error(fill + STAY, "broke-limit", "the limit of 64 MiB")


@pytest.fixture
def downloads(monkeypatch):
    sound, made = container.read_volume, []
    monkeypatch.setattr(container, "read_volume", lambda stream: made.append(1) or sound(stream))
    monkeypatch.setattr(watcher, "ANSWER_SECONDS", 60)  # for a busy machine
    return made


def test_a_running_cell_is_followed_without_downloads_and_cannot_end_its_watcher(
    is_an_error, watchful, downloads, monkeypatch
):
    seen = []
    monkeypatch.setattr("harness.attempt.attempt.store_events_so_far", lambda folder, _, events: seen.append(events))
    code = """
while os.system('grep -qs "^Uid:.65534" /proc/[0-9]*/status'): time.sleep(0.1)
for _ in range(20):
    os.system('kill -9 $(grep -l "^Uid:.65534" /proc/[0-9]*/status | cut -d/ -f3) 2>/dev/null')
    record(b'{"kind": "user", "text": "later"}')
    time.sleep(0.1)
for name in 'abcd': open(name, 'wb').truncate(30 << 20)
"""
    is_an_error(code + STAY, "broke-limit", "the limit of 64 MiB")
    assert b"so far" in seen[-1] and b"later" in seen[-1]
    assert len(downloads) == 3  # the first, the one that finds the limit broken, and the last


def test_a_volume_that_cannot_be_measured(is_an_error, watchful, monkeypatch):
    sound, reads = DockerContainer.read_volume, []

    async def collect(container):
        volume = await sound(container)
        if reads or volume.files:
            reads.append(volume)
        if len(reads) in (1, 3, 4):  # one broken read is forgiven, two in a row are not
            raise Fault("docker-fault", f"Read {len(reads)} broke.")
        return volume

    monkeypatch.setattr(DockerContainer, "read_volume", collect)
    is_an_error(STAY, "docker-fault", "Read 4 broke.")


@pytest.mark.parametrize("flag_lost", [False, True])
def test_running_out_of_memory(is_an_error, monkeypatch, engine, flag_lost):
    monkeypatch.setattr("harness.sandbox.docker.config.MEMORY_BYTES", 64 << 20)
    inspect = engine.api.inspect_container
    if flag_lost:
        monkeypatch.setattr(
            engine.api, "inspect_container", lambda name: {"State": inspect(name)["State"] | {"OOMKilled": False}}
        )
    # Like the driver, it waits for its spec: the engine watches the memory only once the start is complete.
    is_an_error("os.read(0, 1); held = b'x' * (256 << 20)", "out-of-memory", "ran out of memory")


def test_a_kill_is_not_taken_for_lack_of_memory(is_an_error):
    is_an_error("os.kill(os.getpid(), 9)", "killed", "signal 9")


def test_hanging_with_stdin_full(is_an_error, watchful, monkeypatch):
    sound = DockerContainer.read_volume

    async def collect(container):
        if (volume := await sound(container)).files:  # only now, so that a slow start is not the hang
            monkeypatch.setattr(supervise, "GRACE_SECONDS", 0)
            monkeypatch.setattr(supervise, "START_SECONDS", 0)
        return volume

    monkeypatch.setattr(DockerContainer, "read_volume", collect)
    is_an_error(STAY, "hung", "still running 0 s after its time limit", max_seconds=0, text="unread" * 500_000)
