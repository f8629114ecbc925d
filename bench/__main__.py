"""Runs `make bench` and `make bench-scale`."""

import argparse
import compileall
import sys
from collections.abc import Callable, Iterator
from functools import cache

from bench import measures, prompts
from bench.comparison import against_bare, print_comparison
from bench.controller import CELLS, TOKENS_AN_EVENT, controller
from bench.harbor import EXAMPLES, FEW_TASKS, print_harbor
from bench.ours import timed_run
from bench.phases import print_phases
from bench.reports import reports
from bench.table import Measurement, print_header, print_measure
from harness.backends import connect
from harness.errors import HarnessError
from harness.paths import PACKAGE
from harness.sandbox.choice import KUBERNETES, SandboxChoice, choose_registry
from harness.sandbox.docker.engine import DockerEngine

PROMPT_PARTS = ["prompts-few", "prompts", "prompts-many", "prompts-slow"]
DEFAULT_PARTS = [*PROMPT_PARTS, "comparison", "harbor", "bare", "cluster", "relay", "start", "image", "phases"]
SLOW_PARTS = ["controller", "reports", "waiting", "scale"]
FEW_CASES = 60


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench")
    parser.add_argument("--only", nargs="+", choices=[*DEFAULT_PARTS, *SLOW_PARTS], default=DEFAULT_PARTS)
    parser.add_argument(
        "--samples", type=_positive, default=4, help="of the agent at one job; four jobs run twice as many"
    )
    parser.add_argument("--cases", type=_positive, default=1000, help="that are text-only; prompts-many has ten times")
    parser.add_argument("--repeats", type=_positive, help="by default 1 for the parts that take minutes, else 3")
    parser.add_argument("--all-tasks", action="store_true", help="give Harbor all of examples/terminal, and not three")
    parser.add_argument("--cells", type=_positive, default=CELLS, help="that the one controller drives at once")
    parser.add_argument(
        "--tokens-an-event",
        type=int,
        choices=[1, 2, 4, 8, 16],
        default=TOKENS_AN_EVENT,
        help="in the controller's streams",
    )
    parser.add_argument("--registry", metavar="HOST/PREFIX", help="for the rows on the cluster that kubectl would use")
    options = parser.parse_args()

    compileall.compile_dir(PACKAGE, quiet=1)  # as pip does for an install that is not editable
    if set(PROMPT_PARTS) & set(options.only):
        _image()
    if "comparison" in options.only:
        print_comparison(_engine(), _image(), options.samples, options.repeats or 1)
    if "harbor" in options.only:
        _image()
        tasks = sorted(path.parent.name for path in EXAMPLES.glob("*/task.toml")) if options.all_tasks else FEW_TASKS
        print_harbor(tasks, options.repeats or 1)

    repeats = options.repeats or 3
    parts: dict[str, Callable[[], Iterator[Measurement]]] = {
        "prompts-few": lambda: prompts.instant_model(FEW_CASES, repeats),
        "prompts": lambda: prompts.instant_model(options.cases, options.repeats or 1),
        "prompts-many": lambda: prompts.ten_times(options.cases, options.repeats or 1),
        "prompts-slow": lambda: prompts.slow_model(options.cases, options.repeats or 1),
        "bare": lambda: against_bare(_engine(), _image(), options.samples, repeats),
        "cluster": lambda: _on_the_cluster(options.registry, options.samples, repeats),
        "controller": lambda: controller(repeats, options.cells, options.tokens_an_event),
        "reports": lambda: reports(options.repeats or 1),
        "relay": lambda: measures.relay(_image(), repeats),
        "start": lambda: measures.start(repeats),
        "image": lambda: measures.image_size(_engine(), _image()),
        "waiting": lambda: measures.waiting(_image()),
        "scale": lambda: measures.scale(_image()),
    }
    # Each gives a generator, so the image is made ready now and nothing is measured until its rows are asked for.
    chosen = [part() for name, part in parts.items() if name in options.only]
    if chosen:
        print_header("Measure", "Median (range)", "From")
    for rows in chosen:
        for measure in rows:
            print_measure(measure)

    if "phases" in options.only:
        _image()
        print_phases(_engine(), cells=repeats)


def _on_the_cluster(registry: str | None, samples: int, repeats: int) -> Iterator[Measurement]:
    """Measure on a cluster only when asked to, since the one that kubectl would use may be anyone's."""
    registry = choose_registry(registry)
    if registry is None:
        print('The rows on a cluster are left out. For those, add ARGS="--registry HOST/PREFIX".', file=sys.stderr)
        return iter(())
    connect(None, SandboxChoice(KUBERNETES, None, registry))  # which says what is missing, the client included
    from bench.cluster import against_a_bare_pod

    return against_a_bare_pod(registry, _image(), samples, repeats)


@cache
def _engine() -> DockerEngine:
    """Connect to Docker, which not every part needs."""
    engine = DockerEngine()
    print(f"Docker {engine.info['ServerVersion']}, {engine.info['NCPU']} cores, {engine.info['Driver']}")
    return engine


@cache
def _image() -> str:
    """Return the default image, once a cell has run on it, so that no measure includes a build or a cold disk."""
    _engine()
    print("Running one cell, and building its image if need be.", file=sys.stderr)
    with timed_run("--models", "reference", "--tasks", "ask") as first:
        image = first.run.cells[0].image
    assert image
    return image


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of 1 or more")
    return int(text)


try:
    main()
except HarnessError as error:
    sys.exit(str(error))
