"""What a running cell has done so far is on disk, with no key in it."""

import time

from harness.attempt import supervise
from harness.attempt.records import store_events_so_far
from harness.contract.events import Event
from harness.gateway.markers import Markers
from harness.gateway.redact import Redactor
from harness.store.cell_files import EVENTS_SO_FAR, read_events_so_far
from tests.in_process import LOCKER, run_in_process, solve_locker
from tests.support import write_suite


def test_the_events_are_there_while_the_model_thinks_and_gone_once_the_cell_is_stored(tmp_path, provider, monkeypatch):
    monkeypatch.setattr(supervise, "WATCH_SECONDS", 0.01)
    out, seen = tmp_path / "out", []

    def think(request):
        deadline = time.monotonic() + 30
        while request.method == "POST" and not seen and time.monotonic() < deadline:
            seen.extend(event.text for path in out.rglob(EVENTS_SO_FAR) for event in read_events_so_far(path.parent))
            time.sleep(0.01)

    server = provider("deepseek", solve_locker, intercept=think)
    suite = write_suite(tmp_path / "suite", tasks={"locker": LOCKER})
    [cell] = run_in_process(out, suite=suite, models=["deepseek:fake"], env=server.env).cells
    assert (cell.status, seen, list(out.rglob(f"*{EVENTS_SO_FAR}"))) == ("pass", ["Read it."], [])


def test_no_key_is_written_whole_or_in_part(tmp_path):
    key = "sk-0123456789abcdefghijklmnop"
    line = Event(kind="reply", text=f"It is {key}").model_dump_json() + "\n"
    store_events_so_far(tmp_path, Markers(Redactor([key]), {}), (line + line[: line.index(key) + 20]).encode())
    [event] = read_events_so_far(tmp_path)
    assert event.text.startswith("It is ") and key[:8] not in (tmp_path / EVENTS_SO_FAR).read_text()
