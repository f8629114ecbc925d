"""Prints what `verify` proved."""

import shlex
import shutil
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

from harness.analysis.formatting import plural
from harness.cli.progress import plain_console
from harness.contract.results import Cell, Run
from harness.contract.review import Review
from harness.plan.columns import CONTROLS, control_of
from harness.store.layout import Output, load_record
from harness.suite.load import Suite
from harness.suite.task import ANY_REASON
from harness.text import one_line

_IDLE_PASSES = "It only forbids or needs no action, so a model that does nothing passes it."
_JUDGE_PASSES = "The judge passes this answer. Say in the rubric what an answer must do, or use another judge."


def controls_for(suite: Suite) -> tuple[str, str]:
    """Name `reference` and `idle`. They go behind the first agent if the tasks are written for it, and not Conch."""
    rows = [row for row in suite.matrix if row.agent]
    only_apps = all(row.agent and row.agent.function for row in suite.matrix)
    needs_agent = only_apps or any(task.origin.unknown_tool for task in suite.tasks.values())
    through = f"@{rows[0].name}" if rows and needs_agent else ""
    return f"reference{through}", f"idle{through}"


def wrong_path_reasons(made: Run, suite: Suite) -> dict[str, str]:
    """Return the reason that each wrong path of a run's tasks must fail for, by the id of the task that plays it."""
    tasks = [suite.task(task.id) for task in made.tasks]
    reasons = {}
    for task in tasks:
        for path in () if task.skip else (*(task.paths_past_the_judge if made.judge else ()), *task.wrong_paths):
            reasons[task.along(path).id] = path.reason
    return reasons


def print_proof(made: Run, mistakes: Run | None, folder: Path, suite: Suite) -> bool:
    """Print what the controls proved, and say whether every cell ended as it must. `mistakes` ran the wrong paths."""
    console, sound = plain_console(), True
    idle_passes = {task.id for task in made.tasks if task.idle_passes}
    not_proved: dict[str, str] = {}  # the reason, by task
    for model in made.models:
        wanted = "fail" if control_of(model.name) == "idle" else "pass"
        right, tried, lines = 0, 0, []
        for cell in made.cells:
            if cell.model != model.name:
                continue
            if cell.cause in ("unavailable", "not-judged") and not model.skipped:
                not_proved.setdefault(cell.task, cell.reason)
            elif cell.cause == "unavailable":
                lines.append(f"  {cell.id}: {cell.status}. {cell.reason}")
            elif wanted == "fail" and cell.status == "pass" and cell.task in idle_passes:
                not_proved.setdefault(cell.task, _IDLE_PASSES)
            elif cell.status == wanted:
                right, tried = right + 1, tried + 1
            else:
                tried, sound = tried + 1, False
                reason = cell.reason or "Its check passes a model that does nothing."
                lines.append(f"  {cell.id}: {cell.status}. {reason}")
        console.print("\n".join([f"{model.name}: {right} of {tried} {wanted}, as they must", *lines]))
    if mistakes:
        reasons = wrong_path_reasons(made, suite)
        played = [cell for cell in mistakes.cells if cell.cause != "not-judged"]
        lines = list(_uncaught(played, reasons))
        caught = f"wrong paths: {len(played) - len(lines)} of {len(played)} fail, as they must"
        console.print("\n".join([caught, *lines]))
        sound = sound and not lines
    for task, reason in not_proved.items():
        console.print(f"{task}: not proved. {reason}")
    warnings = list(_failed_calls(made, folder, suite))
    for warning in warnings:
        console.print(warning)
    if not sound:
        console.print(f"Not verified. Read a cell with: conch-eval show CELL --out {folder}")
    elif not_proved:
        console.print(f"Nothing is wrong with what ran, but {plural(len(not_proved), 'task')} could not be proved.")
    else:
        console.print(f"Verified, with {plural(len(warnings), 'warning')}." if warnings else "Verified.")
    return sound


def print_next_steps(made: Run, suite: Path | None) -> None:
    """End a run of the two controls alone, as a first run with no key is, with what it showed and what to type."""
    cells = [cell for cell in made.cells if cell.owed]
    if {control_of(cell.model) for cell in cells} != set(CONTROLS) or made.partial or made.by_rates_alone:
        return
    forbidding = {task.id for task in made.tasks if task.idle_passes}
    proving = [cell for cell in cells if control_of(cell.model) == "reference" or cell.task not in forbidding]
    wanted = {"reference": "pass", "idle": "fail"}
    if any(cell.status != wanted[control_of(cell.model) or ""] for cell in proving) or (made.review or Review()).failed:
        return
    command = "conch-eval" if shutil.which("conch-eval") else shlex.quote(sys.argv[0])  # `make eval` activates nothing
    run = f"{command} run" + (f" --suite {shlex.quote(str(suite))}" if made.own_suite and suite != Path() else "")
    steps = {
        "On a hosted model, with ANTHROPIC_API_KEY set": f"{run} --models claude",
        "On a model of yours in Ollama, with no key": f"{run} --models ollama:llama3.2",
        "To see which models can run here": f"{command} doctor",
    }
    if not made.own_suite:
        steps["To test a prompt of your own"] = f"{command} init my-suite"
    console, tasks = plain_console(), plural(len({cell.task for cell in cells}), "task")
    console.print(f"\nThe harness works: on {tasks}, both scripted controls did as they must.", style="bold green")
    console.print("No real model was tested. Next:")
    for purpose, step in steps.items():
        console.print(f"  {purpose + ':':<48}{step}")


def _uncaught(cells: Iterable[Cell], reasons: dict[str, str]) -> Iterator[str]:
    for cell in cells:
        wanted = reasons[cell.task]
        if cell.status == "pass" and wanted == ANY_REASON:
            yield f"  {cell.id}: pass. {_JUDGE_PASSES}"
        elif cell.status != "fail":
            yield f"  {cell.id}: {cell.status}. {cell.reason or 'Its check passes this mistake.'}"
        elif wanted != ANY_REASON and one_line(wanted, 600).casefold() not in cell.reason.casefold():
            yield f'  {cell.id}: failed, but not for "{one_line(wanted)}". {cell.reason}'


def _failed_calls(made: Run, folder: Path, suite: Suite) -> Iterator[str]:
    """Warn of each task file's case that passed though a call failed, since its `say` does not read the results."""
    files = suite.task_files
    for cell in made.cells:
        if (
            cell.model != made.models[0].name
            or cell.status != "pass"
            or files[cell.task.lower()].suffix in (".py", ".toml")
        ):
            continue
        record = load_record(Output(folder).require_cell_folder(made.id, cell))
        if failed := next((event for event in record.events if event.kind == "result" and event.failed), None):
            yield (
                f"{cell.task}: passed, but its solution's call of {one_line(failed.name, 80)} failed. "
                f"Unless that is meant, mend the call. It gave: {one_line(failed.text, 200)}"
            )
