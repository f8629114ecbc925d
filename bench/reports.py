"""Measures `report` and `compare` on a made-up run of 100,000 cells, and opens its page in a browser."""

import shutil
import sys
import tempfile
import time
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path

from bench.made_up_runs import MODELS, task_id
from bench.ours import COMMAND, Timed, timed
from bench.table import Measurement, ratio
from harness.errors import SetupError
from harness.store.layout import Output

SMALL, LARGE = 10_000, 100_000  # cells
TRIALS = 5
BROWSERS = ("chromium-headless-shell", "google-chrome", "chromium")


def reports(repeats: int) -> Iterator[Measurement]:
    """Yield the commands' memory, how their time grows, and how long the large page takes in a browser."""
    browser = next(filter(None, map(shutil.which, BROWSERS)), None)
    if browser is None or find_spec("playwright") is None:
        raise SetupError(f"The reports' rows need Playwright, from `make dev`, and one of {', '.join(BROWSERS)}.")
    return _rows(repeats, browser)


def _rows(repeats: int, browser: str) -> Iterator[Measurement]:
    with tempfile.TemporaryDirectory() as scratch:
        small, large = (_stored_runs(Path(scratch), cells) for cells in (SMALL, LARGE))
        for name, command in (("report", _report), ("compare", _compare)):
            turns = [(command(small), command(large)) for _ in range(repeats)]
            memory = [at_large.peak_mb for _, at_large in turns]
            yield Measurement(f"Peak memory of `{name}` at {LARGE:,} cells, MB", memory)
            below, above = ([one.cpu_seconds for one in size] for size in zip(*turns, strict=True))
            yield ratio(f"Its CPU time at {LARGE:,} cells ÷ at {SMALL:,}", above, below)
        page = large.root / "report.html"
        opening, filtering, reading = zip(*(_use_page(page, browser) for _ in range(repeats)), strict=True)
        size = f"{page.stat().st_size / 1e6:.0f} MB"
        yield Measurement("Seconds for that run's report.html to open in Chromium", opening, size)
        yield Measurement("Seconds to filter it", filtering)
        yield Measurement("Seconds to open a transcript in it", reading)


def _stored_runs(folder: Path, cells: int) -> Output:
    """Make the runs in another process. A child's peak memory starts from its parent's, so this one must stay small."""
    out, tasks = folder / str(cells), cells // (len(MODELS) * TRIALS)
    timed(sys.executable, "-m", "bench.made_up_runs", out, "--tasks", tasks, "--trials", TRIALS)
    return Output(out)


def _report(output: Output) -> Timed:
    return timed(COMMAND, "report", "--out", output.root)


def _compare(output: Output) -> Timed:
    # Among so many pairs some may fall by luck.
    return timed(COMMAND, "compare", *output.run_ids(), "--out", output.root, gate_may_fail=True)


def _use_page(path: Path, browser: str) -> tuple[float, float, float]:
    """Return the seconds to load the page, to filter it down to its last task, and to open a miss's transcript."""
    from playwright.sync_api import Error, sync_playwright

    tasks = LARGE // (len(MODELS) * TRIALS)
    times = []
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=browser) as chromium:
        page = chromium.new_page()
        page.set_default_timeout(120_000)
        try:
            times.append(time.perf_counter())
            page.goto(path.as_uri())
            page.locator("#count", has_text=f"{tasks} of {tasks} tasks").wait_for()
            times.append(time.perf_counter())
            page.fill("#task", task_id(tasks - 1))
            page.locator("#matrix tbody tr:last-child").wait_for()
            page.locator("#count", has_text=f"1 of {tasks} tasks").wait_for()
            times.append(time.perf_counter())
            page.locator("[data-cell]:not([data-cell=''])").first.dispatch_event("click")
            page.locator("dialog .entry.reply").wait_for()
            times.append(time.perf_counter())
        except Error as error:
            raise SetupError(f"The report of {LARGE:,} cells did not work in {browser}: {error.message}") from None
    return times[1] - times[0], times[2] - times[1], times[3] - times[2]
