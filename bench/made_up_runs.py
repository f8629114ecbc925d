"""Stores two made-up runs of any size, for timing the reports. No model or container takes part.

The cells have every field that a real one has, each with figures of its own, and each has a transcript and its
requests on disk. The runs carry the history of many nights.
"""

import argparse
import json
import random
from datetime import UTC, datetime, timedelta
from pathlib import Path

from harness.analysis.review import review
from harness.analysis.rules import Rules
from harness.contract.events import EVENTS, Event
from harness.contract.exchange import EXCHANGES, Exchange, Tokens
from harness.contract.outcomes import Outcome
from harness.contract.results import Attempt, Cell, ModelInfo, Run, TaskInfo, cell_id
from harness.contract.review import Review
from harness.store.excerpts import MIN_CHARACTERS, excerpt
from harness.store.layout import SPEC, Output

MODELS = [f"made-up-{number}" for number in range(10)]
TAGS = ["browser", "files", "memory", "apps"]
IMAGE = "sha256:" + "5e" * 32
NIGHTS = 60  # of history
HISTORY_TASKS = 20  # whose nights are really reviewed. The other tasks take copies of their histories.
STEPS = 5
WORKING = "I opened the ledger, listed the invoices of that customer, and left out those that were paid. " * 3


def task_id(number: int) -> str:
    return f"invoice-total-{number}"


def made_up_run(night: int, tasks: int, trials: int) -> Run:
    """Return one night's run, with seeded results in which the dearer models pass more often."""
    draw = random.Random(night)
    started = datetime(2026, 1, 1, 3, tzinfo=UTC) + timedelta(days=night)
    cells = []
    for place in range(len(MODELS)):
        for task in range(tasks):
            cells += [_made_up_cell(place, task_id(task), trial, draw) for trial in range(1, trials + 1)]
    summary = "Adds up the open invoices of one customer, and reports the total"
    return Run(
        id=f"{started:%Y%m%d-%H%M%S}-000beef",
        started=started,
        finished=started + timedelta(hours=5),
        image=IMAGE,
        trials=trials,
        models=[ModelInfo(name=model, provider="compatible", model_id=f"{model}-2026-01") for model in MODELS],
        tasks=[
            TaskInfo(id=task_id(task), summary=summary, digest=f"2:{task:016x}", tags=[TAGS[task % len(TAGS)]])
            for task in range(tasks)
        ],
        cells=cells,
    )


def _made_up_cell(place: int, task: str, trial: int, draw: random.Random) -> Cell:
    luck, total = draw.random(), draw.uniform(100, 9000)
    if luck < 0.01:
        outcome = Outcome("outage", "The provider answered 503 six times: The service is overloaded.")
    elif luck < 0.25 - place / 50:
        answer = f"The open invoices come to €{total + 9:,.2f} 🙂"
        outcome = Outcome("missed", f"Wanted the number {total:,.2f}, and the answer was {answer!r}.")
    else:
        outcome = Outcome("passed")
    tokens = Tokens(input=draw.randrange(5000, 20000), output=draw.randrange(300, 900), cached=draw.randrange(4000))
    cost = round(tokens.input * 2e-7 * 1.5**place, 10)
    return Cell(
        id=cell_id(MODELS[place], task, trial),
        model=MODELS[place],
        task=task,
        trial=trial,
        status=outcome.rule.status,
        cause=outcome.cause,
        reason=outcome.reason,
        question=f"Add up the open invoices of the customer in {task}, and tell me the total.",
        answer=excerpt(f"{WORKING} They come to ${total:,.2f}.", MIN_CHARACTERS),
        steps=STEPS,
        tokens=tokens,
        cost_usd=cost,
        seconds=round(draw.uniform(20, 24), 2),
        image=IMAGE,
        attempts=[Attempt(number=1, cause=outcome.cause, spent_usd=cost, unknown_cost=False)],
    )


def made_up_history(tasks: int, trials: int) -> Run:
    """Return a baseline with no cells, which hands on `NIGHTS` of history for each model and task."""
    last = None
    for night in range(NIGHTS):
        run = made_up_run(night, HISTORY_TASKS, trials)
        run.review = review(run, last, Rules())
        last = run
    assert last and last.review
    played = {(track.model, track.task): track for track in last.review.tracks}
    tracks = []
    for model in MODELS:
        for task in range(tasks):
            own = {"task": task_id(task), "digest": f"2:{task:016x}"}
            tracks.append(played[model, task_id(task % HISTORY_TASKS)].model_copy(update=own))
    return Run(id=last.id, review=Review(tracks=tracks))


def store_cell_files(run: Run, output: Output) -> None:
    """Give each cell a folder. One model's files are hard links to one copy, which spares the disk."""
    first_folders: dict[str, Path] = {}
    for cell in run.cells:
        folder = output.attempt_folder(run.id, cell.id, 1)
        folder.mkdir(parents=True)
        first = first_folders.setdefault(cell.model, folder)
        if first == folder:
            _write_cell_files(folder, cell.model)
        else:
            for name in (SPEC, EVENTS, EXCHANGES):
                (folder / name).hardlink_to(first / name)


def _write_cell_files(folder: Path, model: str) -> None:
    page = "Invoice 2041, Müller & Söhne, €1,234.50, open\n" * 8
    events = [Event(kind="user", text="Add up the open invoices.")]
    messages = [{"role": "system", "content": "You are a careful assistant. " * 60}]
    tools = [{"name": f"tool_{number}", "description": "Does one thing well. " * 8} for number in range(16)]
    exchanges = []
    for step in range(STEPS):
        request = {"model": model, "messages": list(messages), "tools": tools}
        exchanges.append(Exchange(target="/v1/chat/completions", request=request, status=200, body="data: {}\n" * 99))
        arguments = {"ref": f"e{step}"}
        events.append(Event(kind="call", at=4 * step, name="browser_click", arguments=arguments))
        events.append(Event(kind="result", at=4 * step + 1, name="browser_click", text=page))
        messages += [{"role": "assistant", "content": json.dumps(arguments)}, {"role": "tool", "content": page}]
    events += [Event(kind="reply", at=21, text="They come to €1,234.50."), Event(kind="end", at=21, name="done")]
    (folder / SPEC).write_text("{}", encoding="utf-8")
    for name, lines in ((EVENTS, events), (EXCHANGES, exchanges)):
        (folder / name).write_text("".join(line.model_dump_json() + "\n" for line in lines), encoding="utf-8")


def main() -> None:
    """Store two nights, of which the later has its cells' files."""
    parser = argparse.ArgumentParser(prog="python -m bench.made_up_runs", description=__doc__)
    parser.add_argument("out", type=Path, help="a new output folder")
    parser.add_argument("--tasks", type=int, default=200, help="each is run by ten models")
    parser.add_argument("--trials", type=int, default=5)
    options = parser.parse_args()
    output, baseline = Output(options.out), made_up_history(options.tasks, options.trials)
    for night in (NIGHTS, NIGHTS + 1):
        run = made_up_run(night, options.tasks, options.trials)
        run.review = review(run, baseline, Rules())
        output.save(run)
        baseline = run
    store_cell_files(run, output)


if __name__ == "__main__":
    main()
