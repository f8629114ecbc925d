"""Runs `make bench` and `make bench-scale`."""

import argparse
import compileall
import sys

from bench import measures
from bench.comparison import print_comparison
from bench.harbor import EXAMPLES, FEW_TASKS, print_harbor
from bench.ours import timed_run
from bench.phases import print_phases
from bench.table import print_header, print_measure
from harness.errors import HarnessError
from harness.paths import PACKAGE
from harness.sandbox.docker.engine import DockerEngine

DEFAULT_PARTS = ["comparison", "harbor", "relay", "start", "image", "phases"]
SLOW_PARTS = ["waiting", "scale"]


def main() -> None:
    """Print a table for each part that was asked for."""
    parser = argparse.ArgumentParser(prog="python -m bench")
    parser.add_argument("--only", nargs="+", choices=[*DEFAULT_PARTS, *SLOW_PARTS], default=DEFAULT_PARTS)
    parser.add_argument(
        "--samples", type=_positive, default=4, help="of the comparison at one job; four jobs run twice as many"
    )
    parser.add_argument("--repeats", type=_positive, help="by default 1 for the two comparisons, and 3 for the rest")
    parser.add_argument("--all-tasks", action="store_true", help="give Harbor all of examples/terminal, and not three")
    options = parser.parse_args()

    engine = DockerEngine()
    compileall.compile_dir(PACKAGE, quiet=1)  # as pip does for an install that is not editable
    print("Running one cell, and building its image if need be.", file=sys.stderr)
    with timed_run("--models", "reference", "--tasks", "ask") as first:
        image = first.run.cells[0].image
    assert image
    print(f"Docker {engine.info['ServerVersion']}, {engine.info['NCPU']} cores, {engine.info['Driver']}")

    if "comparison" in options.only:
        print_comparison(engine, image, options.samples, options.repeats or 1)
    if "harbor" in options.only:
        tasks = sorted(path.parent.name for path in EXAMPLES.glob("*/task.toml")) if options.all_tasks else FEW_TASKS
        print_harbor(tasks, options.repeats or 1)

    repeats = options.repeats or 3
    # Each is a generator, so nothing is measured until its rows are asked for.
    parts = {
        "relay": measures.relay(image, repeats),
        "start": measures.start(repeats),
        "image": measures.image_size(engine, image),
        "waiting": measures.waiting(),
        "scale": measures.scale(),
    }
    chosen = [name for name in parts if name in options.only]
    if chosen:
        print_header("Measure", "Median (range)", "Target", "From")
    for name in chosen:
        for measure in parts[name]:
            print_measure(measure)

    if "phases" in options.only:
        print_phases(engine, cells=repeats)


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of 1 or more")
    return int(text)


try:
    main()
except HarnessError as error:
    sys.exit(str(error))
