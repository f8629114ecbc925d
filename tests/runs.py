"""Runs made from letters: P passes, F fails, E is an error, B is out of budget and U is unavailable."""

import io
import itertools

from rich.console import Console

from harness.analysis.regressions.reruns import RerunChooser
from harness.analysis.review import review
from harness.analysis.rules import Rules
from harness.contract.events import EVENTS
from harness.contract.exchange import EXCHANGES, Exchange
from harness.contract.results import Attempt, Cell, ModelInfo, Run, TaskInfo, cell_id
from harness.report.publish import write_reports
from harness.report.terminal import print_summary
from harness.store.files import append_line
from harness.store.layout import SPEC

OUTCOMES = {
    "P": ("pass", "passed", ""),
    "F": ("fail", "missed", "wanted 12, got 13"),
    "E": ("error", "outage", "the provider is down"),
    "B": ("skipped", "budget-spent", "the budget is spent"),
    "U": ("skipped", "unavailable", "set THE_KEY"),
    "I": ("skipped", "interrupted", "interrupted"),
}
HOSTILE = (
    "</script><script>window.hacked = 1</script><img src=x onerror='window.hacked = 1'> ]]> \x1b[2J\x00\u202e"
    "[red]x[/bold] ``` | ![i](http://127.0.0.1:9/i.png) {{ 7 * 7 }} <!--\n::error::planted\n# planted `"
)
_numbers = itertools.count(1)


def make_cell(model, task, trial, letter, **fields):
    status, cause, reason = OUTCOMES[letter]
    if status != "skipped":
        attempt = Attempt(number=1, cause=cause, spent_usd=0.01, unknown_cost=False)
        fields = {"cost_usd": 0.01, "seconds": 10, "steps": 3, "attempts": [attempt], **fields}
    fields = {"status": status, "cause": cause, "reason": reason, **fields}
    row, _, variant = model.partition("+")
    return Cell(id=cell_id(row, task, trial, variant), model=model, task=task, trial=trial, **fields)


def make_run(results, cell=None, **fields):
    """`results` gives each model's letters by task, or only those of the task `form`."""
    results = {model: {"form": tasks} if isinstance(tasks, str) else tasks for model, tasks in results.items()}
    cells = [
        make_cell(model, task, trial, letter, **(cell or {}))
        for model, tasks in results.items()
        for task, letters in tasks.items()
        for trial, letter in enumerate(letters, 1)
    ]
    models = [
        ModelInfo(
            name=name,
            model_id=f"{name}-1",
            control=name.partition("+")[0] in ("reference", "idle"),
            row=name.partition("+")[0] if "+" in name else None,
            variant=name.partition("+")[2] or None,
            skipped="set THE_KEY" if "U" in "".join(tasks.values()) else None,
        )
        for name, tasks in results.items()
    ]
    tasks = [TaskInfo(id=task, digest="one") for task in dict.fromkeys(cell.task for cell in cells)]
    defaults = {"id": f"run-{next(_numbers):06}", "image": "sha256:" + "a" * 64, "models": models, "tasks": tasks}
    return Run(**{**defaults, "trials": max(cell.trial for cell in cells), "cells": cells, **fields})


def wanted_reruns(run, baseline):
    return RerunChooser(run, baseline).wanted(run)


def finish(run, baseline=None, reruns="", rules=None, **options):
    """Reruns and reviews as the run loop does. Round n of the reruns ends as `reruns[n]`."""
    for trial, letter in enumerate(reruns, run.trials + 1):
        for model, task, values_trial in wanted_reruns(run, baseline):
            run.reruns.append(make_cell(model, task, trial, letter, rerun=True, values_trial=values_trial))
    run.review = review(run, baseline, rules or Rules(), **options)
    return run


def night(results, baseline=None, reruns="", **options):
    return finish(make_run(results), baseline, reruns, **options)


def kinds(run):
    return [finding.kind for finding in run.review.findings]


def store_events(output, run, cell, events):
    folder = output.attempt_folder(run.id, cell.id, 1)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / SPEC).write_text("{}")
    (folder / EVENTS).write_text("".join(event.model_dump_json() + "\n" for event in events), encoding="utf-8")
    return folder


def store_requests(folder, *bodies, target="/v1/messages", **fields):
    for body in bodies:
        append_line(folder / EXCHANGES, Exchange(target=target, request=body, **fields))


def every_report(run, output):
    """The terminal's, the Markdown (unescaped) and the HTML."""
    write_reports(run, output)
    markdown, page = ((output.root / name).read_text() for name in ("report.md", "report.html"))
    return printed(print_summary, run), markdown.replace("\\", ""), page


def printed(function, *arguments, terminal=False):
    console = Console(file=io.StringIO(), width=80, force_terminal=terminal)
    function(*arguments, console)
    return console.file.getvalue()
