"""Asks judges about the answers that a person has labelled, and stores how they agree."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from harness import backends
from harness.analysis.agreement import Agreement
from harness.analysis.calibration import Label
from harness.attempt.judge import Judge
from harness.contract.judgements import Judgement, rubric_key
from harness.contract.roles import RoleInfo
from harness.errors import UsageError
from harness.export.labels import LabelledRow, Labels
from harness.grants.runs import require_own_files
from harness.plan.judge import NAME_A_JUDGE
from harness.plan.resolver import ModelResolver
from harness.plan.settings import Settings
from harness.run.judges import open_judges
from harness.run.loop import run_to_the_end
from harness.store.calibrations import CALIBRATION, load_attachment, own_folder, save_labels
from harness.store.cell_files import read_judgements
from harness.store.layout import Output
from harness.store.private import LOCAL, prepare_local_folder
from harness.suite.load import load_suite


class Trial(NamedTuple):
    """What one judge said of each labelled row."""

    judge: RoleInfo
    rows: list[tuple[LabelledRow, Judgement]]
    asked: list[Judgement]  # this time, and not from the store

    @property
    def judged(self) -> list[tuple[LabelledRow, Judgement]]:
        return [(row, judgement) for row, judgement in self.rows if judgement.passed is not None]

    @property
    def agreement(self) -> Agreement:
        judged = self.judged
        distinct = len({row.key for row, _ in judged}) / max(len(judged), 1)
        return Agreement.of(((row.label, bool(judgement.passed)) for row, judgement in judged), distinct)

    @property
    def unfinished(self) -> bool:
        """Whether it gave no verdict at all, or the budget, a key or an outage left some rows for another try."""
        problems = [judgement.problem for _, judgement in self.rows if judgement.problem]
        return not self.judged or any(problem.rule.awaits_resume for problem in problems)


class Calibrated(NamedTuple):
    trials: list[Trial]
    folder: Path  # with all that quotes the rows
    private: bool


def calibrate(
    labels: Labels,
    names: Sequence[str],
    settings: Settings,
    variables: Mapping[str, str],
    progress: Callable[[str, int, int], None],
    connect: backends.Connect | None = None,
) -> Calibrated:
    """`progress` gets a judge's name, the questions that it has answered, and how many there are."""
    suite, output = load_suite(settings.suite, settings.models_file), Output(settings.out)
    names = list({name.lower(): name for name in names or filter(None, [suite.judge])}.values())
    if not names:
        raise UsageError(f"No judge is named. {NAME_A_JUDGE}")
    local = _local_folder(labels)
    if local:
        prepare_local_folder(local, settings.out)
    place = Output(local or settings.out)
    folder = own_folder(place, CALIBRATION)
    require_own_files(place, folder)
    resolver = ModelResolver(suite, variables)
    trials = []
    with open_judges(names, settings, suite, resolver, folder, connect=connect) as (loop, judges):
        for judge in judges:
            trials.append(run_to_the_end(loop, _try_judge(judge, labels.rows, output, folder, progress)))
            _store(trials[-1], labels, output)
    return Calibrated(trials, folder, private=bool(local))


def _local_folder(labels: Labels) -> Path | None:
    """Return the `_local/` that a file of labels is in, since its text must stay there."""
    paths = dict.fromkeys(row.path for row in labels.rows)
    return next((folder for path in paths for folder in path.resolve().parents if folder.name == LOCAL), None)


async def _try_judge(
    judge: Judge, rows: list[LabelledRow], output: Output, folder: Path, progress: Callable[[str, int, int], None]
) -> Trial:
    """A verdict is stored as it comes: in `folder`, or for a chat with attachments in a subfolder of its own."""
    known = [(row.key[1], row.drawn.judgement) for row in rows if row.drawn]
    known += [(part, each) for part in {row.key[1] for row in rows} for each in read_judgements(folder / part)]
    said = {
        (each.question.key, part): each
        for part, each in known
        if each.judge == judge.info.digest and each.passed is not None
    }
    waiting = {row.key: row for row in rows if row.key not in said}
    files = {file.name: file for row in waiting.values() for file in row.attached.values()}
    contents = {name: load_attachment(output, file) for name, file in files.items()}
    asked: list[Judgement] = []

    async def ask(row: LabelledRow) -> None:
        attached = {path: contents[file.name] for path, file in row.attached.items()}
        said[row.key] = await judge.ask(row.question, folder / row.key[1], attached=attached)
        asked.append(said[row.key])
        progress(judge.info.name, len(asked), len(waiting))

    await asyncio.gather(*map(ask, waiting.values()))
    return Trial(judge.info, [(row, said[row.key]) for row in rows], asked)


def _store(trial: Trial, labels: Labels, output: Output) -> None:
    stored = [
        Label(
            rubric=rubric_key(row.question.rubric),
            answer=row.answer,
            person=row.label,
            judge=bool(judgement.passed),
            control=bool(row.drawn and row.drawn.control),
        )
        for row, judgement in trial.judged
    ]
    if stored:
        save_labels(output, trial.judge, stored, labels.drawn_from)
