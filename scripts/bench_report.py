"""Times the review and the reports of a made-up run of 1,100 cells, then of 11,000, and gives the ratios."""

import argparse
import random
import tempfile
import time
from pathlib import Path

from harness.analysis.review import review
from harness.analysis.rules import Rules
from harness.contract.events import EVENTS, Event
from harness.contract.exchange import Tokens
from harness.contract.results import Attempt, Cell, ModelInfo, Run, TaskInfo, cell_id
from harness.report.publish import write_reports
from harness.store.layout import SPEC, Output

MODELS = [f"model-{number}" for number in range(10)]
STEPS = 5


def made_up_run(name: str, tasks: int, trials: int) -> Run:
    """Return a run of ten models with seeded results, in which the dearer models pass more often."""
    draw = random.Random(name)
    cells = []
    for place, model in enumerate(MODELS):
        for task in range(tasks):
            for trial in range(1, trials + 1):
                passed = draw.random() < 0.75 + place / 40
                cost = 0.002 * 1.7**place
                cause = "passed" if passed else "missed"
                cells.append(
                    Cell(
                        id=cell_id(model, f"task-{task}", trial),
                        model=model,
                        task=f"task-{task}",
                        trial=trial,
                        status="pass" if passed else "fail",
                        cause=cause,
                        reason="" if passed else "wanted the total 1,234.50, and got 1,243.50",
                        steps=STEPS,
                        tokens=Tokens(input=draw.randrange(5000, 20000), output=400),
                        cost_usd=cost,
                        seconds=draw.uniform(20, 24),
                        attempts=[Attempt(number=1, cause=cause, spent_usd=cost, unknown_cost=False)],
                    )
                )
    infos = [TaskInfo(id=f"task-{task}") for task in range(tasks)]
    return Run(id=name, trials=trials, models=[ModelInfo(name=model) for model in MODELS], tasks=infos, cells=cells)


def store_transcripts(run: Run, output: Output) -> None:
    """Store the same five-step transcript for each cell of the run."""
    step = [
        Event(kind="reply"),
        Event(kind="call", name="browser_click", arguments={"ref": "e4"}),
        Event(kind="result", name="browser_click", text="A line of the page.\n" * 15),
    ]
    events = [Event(kind="user", text="Add up the invoices."), *step * STEPS, Event(kind="reply", text="1,234.50")]
    lines = "".join(event.model_dump_json() + "\n" for event in events)
    for cell in run.cells:
        folder = output.attempt_folder(run.id, cell.id, 1)
        folder.mkdir(parents=True, exist_ok=True)
        (folder / SPEC).write_text("{}")
        (folder / EVENTS).write_text(lines)


def measure(tasks: int, trials: int, output: Output) -> tuple[float, float]:
    """Return the best of three CPU times, which other work moves least, and the HTML report's MiB."""
    baseline, run = made_up_run("before", tasks, trials), made_up_run("after", tasks, trials)
    baseline.review = review(baseline, None, Rules())
    store_transcripts(run, output)
    times = []
    for _ in range(3):
        start = time.process_time()
        run.review = review(run, baseline, Rules())
        output.save(run)
        write_reports(run, output)
        times.append(time.process_time() - start)
    html, markdown = ((output.root / name).stat().st_size / 2**20 for name in ("report.html", "report.md"))
    print(f"{len(run.cells):>6,} cells: {min(times):.2f} s, report.html {html:.1f} MiB, report.md {markdown:.2f} MiB")
    return min(times), html


def main() -> None:
    """Print how time and size grow with ten times the trials, and with ten times the tasks."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keep", type=Path, help="leave the reports in this folder, to open in a browser")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        root = options.keep or Path(scratch)
        for name, shapes in {"trials": [(11, 10), (11, 100)], "tasks": [(110, 1), (1100, 1)]}.items():
            print(f"Ten times the {name}")
            small, large = (measure(*shape, Output(root / "{}x{}".format(*shape))) for shape in shapes)
            print(f"  ratios: time {large[0] / small[0]:.1f}, size {large[1] / small[1]:.1f}")


if __name__ == "__main__":
    main()
