"""Defines `calibrate`, which measures judges against a person's labels."""

import json
from collections import defaultdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from harness.cli.env_file import variables_with
from harness.cli.flags import names
from harness.cli.suite_here import is_suite
from harness.errors import UsageError
from harness.plan.settings import Settings
from harness.text import one_line

if TYPE_CHECKING:
    from rich.console import Console

    from harness.analysis.agreement import Agreement
    from harness.run.calibrate import Calibrated, Trial

MAX_LISTED = 10  # of one judge's disagreements, and of its rubrics
PROGRESS_STEPS = 10


def calibrate(
    settings: Settings,
    files: Annotated[list[Path], Argument(metavar="LABELS.csv...", help="With rubric, prompt, answer and label.")],
    judges: Annotated[list[str] | None, Option("--judge", metavar="A,B", help="Default: JUDGE of --suite.")] = None,
    as_json: Annotated[bool, Option("--json", help="Print the figures as JSON, and the rest on stderr.")] = False,
) -> None:
    """Measure how well judges agree with a person's labels, so that reports can correct their pass rates.

    \b
    Examples:
      conch-eval export labels --sample 100
      conch-eval calibrate .evals/labels.csv --judge claude,openai
    """
    from harness.analysis.formatting import plural
    from harness.cli.progress import STDERR, plain_console
    from harness.export.labels import read_labels
    from harness.run import calibrate as calibrating
    from harness.store.layout import Output

    def progress(judge: str, done: int, count: int) -> None:
        if done * PROGRESS_STEPS // count > (done - 1) * PROGRESS_STEPS // count:
            STDERR.print(f"[{done}/{count}] {one_line(judge)}")

    named = names("--judge", judges)
    needs_rows = not (settings.models_file or (named and all(":" in name for name in named)))
    if needs_rows and not settings.suite and is_suite(Path()):  # Conch's row of that name may be another model
        raise UsageError("This folder is a suite. Add --suite . for its rows, or --suite default for Conch's.")
    labels, console = read_labels(files, Output(settings.out)), plain_console(stderr=as_json)
    if labels.unlabelled:
        console.print(f"Passed over {plural(labels.unlabelled, 'row')} with no label.")
    done = calibrating.calibrate(labels, named, settings, variables_with(settings.env_file), progress)
    for trial in done.trials:
        _print_trial(trial, done, console)
    if any(trial.judged for trial in done.trials):
        console.print(f"\nStored in {settings.out}. Later runs use it, and `conch-eval report` applies it to the last.")
    if as_json:
        print(json.dumps({trial.judge.name: _figures(trial.agreement) for trial in done.trials}))
    raise Exit(3 if any(trial.unfinished for trial in done.trials) else 0)


def _figures(agreement: "Agreement") -> dict[str, float | None]:
    figures = {"sensitivity": agreement.sensitivity, "specificity": agreement.specificity, "kappa": agreement.kappa}
    return {"labels": agreement.labels} | {name: each and round(each.value, 2) for name, each in figures.items()}


def _print_trial(trial: "Trial", done: "Calibrated", console: "Console") -> None:
    from harness.analysis.formatting import plural, usd_spent
    from harness.contract.results import Attempt
    from harness.report.judged import agreement_lines, agreement_summary

    spent = usd_spent([Attempt.of(1, "", [charge for each in trial.asked for charge in each.charges])])
    counts = f"{plural(len(trial.judged), 'label')}, {len(trial.asked):,} asked now, for {spent}"
    console.print(one_line(f"{trial.judge.name} ({trial.judge.model}): {counts}"), style="bold")
    lines = agreement_lines(trial.agreement) if trial.judged else []
    if problems := [(row, each.problem) for row, each in trial.rows if each.problem]:
        row, problem = problems[0]
        why = problem.cause if done.private else problem.reason
        lines.append(f"No verdict on {plural(len(problems), 'row')}, which the figures leave out. {row.place}: {why}")
    by_rubric = defaultdict(list)
    for row, judgement in trial.judged:
        by_rubric[row.question.rubric].append((row, judgement))
    common = [rows for rows in by_rubric.values() if len(trial.judged) > len(rows) >= MAX_LISTED]
    for rows in sorted(common, key=len, reverse=True)[:MAX_LISTED]:
        first = rows[0][0]
        name = f"the rubric of {first.place}" if done.private else f'"{one_line(first.question.rubric, 80)}"'
        lines.append(f"On {name}: {agreement_summary(trial._replace(rows=rows).agreement)}")
    for line in lines:
        console.print(f"  {one_line(line, 500)}")
    _print_disagreements(trial, done, console)


def _print_disagreements(trial: "Trial", done: "Calibrated", console: "Console") -> None:
    from harness.export.labels import write_disagreements

    found = [(row, judgement) for row, judgement in trial.judged if row.label != judgement.passed]
    path = write_disagreements(trial.judge, found, done.folder)
    if found:
        console.print(f"  Disagreements: {len(found):,}, which are all in {path}")
    for row, judgement in found[:MAX_LISTED]:
        sides = "The label is yes, and the judge said no." if row.label else "The label is no, and the judge said yes."
        quoted = f' Answer: "{one_line(row.question.chat[-1].text, 80)}" Reason: {one_line(judgement.reason, 160)}'
        console.print(f"  - {one_line(row.place)}: {sides}{'' if done.private else quoted}")
