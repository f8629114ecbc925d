"""Times text-only cases, here and under Inspect AI with no sandbox.

Both sides read one table, ask one server, check that each answer has its own case's word, and store every transcript.
"""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from bench.installs import inspect_ai
from bench.model_server import running_model
from bench.ours import GUESTS, Timed, timed, timed_run
from bench.table import Measurement, ratio

CONNECTIONS = 16
SLOW_REPLY_SECONDS = 2
_SYSTEM = "You route support tickets. Answer with the queue alone."
# It has a small hosted model's price, so that each request is priced and reserved as a real one is.
_MODELS = """from harness import Model, Price
MODELS = [Model("bench", "compatible", ["bench"], base_url={url!r}, price=Price(1, 5))]
"""
_TASK_FILE = f"""system: {_SYSTEM}
prompt: "{{{{ input }}}}"
expect: [contains: "{{{{ target }}}}"]
cases: tickets.csv
"""


def instant_model(cases: int, repeats: int) -> Iterator[Measurement]:
    name = f"{cases:,} text-only cases: ours ÷ Inspect AI at {CONNECTIONS} connections"
    yield _against_inspect(name, cases, repeats, 0, CONNECTIONS)


def slow_model(cases: int, repeats: int) -> Iterator[Measurement]:
    name = f"{cases:,} cases on a model that takes {SLOW_REPLY_SECONDS} s, each tool at its defaults: ours ÷ Inspect AI"
    yield _against_inspect(name, cases, repeats, SLOW_REPLY_SECONDS)


def ten_times(cases: int, repeats: int) -> Iterator[Measurement]:
    """Measure a run against one a tenth of its size."""
    many = 10 * cases
    with running_model("bench.echoing_model", 0) as url, _suite(cases, url) as small, _suite(many, url) as large:
        pairs = [(_ours(small), _ours(large)) for _ in range(repeats)]
    small_ms = [1000 * one.seconds / cases for one, _ in pairs]
    large_ms = [1000 * one.seconds / many for _, one in pairs]
    yield ratio(f"Time a case, at {many:,} cases ÷ at {cases:,}", large_ms, small_ms, unit="ms")
    yield Measurement(f"The controller's peak memory at {many:,} cases, MB", [one.peak_mb for _, one in pairs])


def _against_inspect(name: str, cases: int, repeats: int, reply_seconds: float, *connections: int) -> Measurement:
    with running_model("bench.echoing_model", reply_seconds) as url:
        with _suite(1, url) as suite:  # so that neither pays for a cold disk
            _ours(suite)
            _inspect(suite, url)
        with _suite(cases, url) as suite:
            pairs = [(_ours(suite), _inspect(suite, url, *connections)) for _ in range(repeats)]
    return ratio(name, [ours.seconds for ours, _ in pairs], [theirs.seconds for _, theirs in pairs])


def _ours(suite: Path) -> Timed:
    with timed_run("--suite", suite, "--models", "bench") as made:
        # Without the run, since a child's peak memory is never below that of this process.
        return Timed(made.seconds, made.peak_mb, made.cpu_seconds)


def _inspect(suite: Path, url: str, *connections: int) -> Timed:
    python, environment = inspect_ai()
    arguments = (GUESTS / "inspect_prompts.py", suite / "tasks/tickets.csv", _SYSTEM, url, *connections)
    return timed(python, *arguments, environment=environment)


@contextmanager
def _suite(cases: int, url: str) -> Iterator[Path]:
    rows = [f"Ticket {number} belongs in q{number}x,q{number}x\n" for number in range(cases)]
    with tempfile.TemporaryDirectory() as name:
        suite = Path(name)
        (suite / "models.py").write_text(_MODELS.format(url=url), encoding="utf-8")
        (suite / "tasks").mkdir()
        (suite / "tasks/tickets.yaml").write_text(_TASK_FILE, encoding="utf-8")
        (suite / "tasks/tickets.csv").write_text("".join(["input,target\n", *rows]), encoding="utf-8")
        yield suite
