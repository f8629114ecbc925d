"""Corrects a run's pass rates by what a person's labels say of its judge.

The unit is a whole answer, which passes if all of its rubrics hold. So nothing is assumed of how the judge's mistakes
on several rubrics go together. `scripts/simulate_calibration.py` measures the interval: run it again after a change.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from math import sqrt

from pydantic import BaseModel, Field

from harness.analysis.agreement import Agreement, clipped, corrected
from harness.analysis.formatting import plural
from harness.analysis.rates import effective_samples
from harness.analysis.regressions.history import by_model
from harness.analysis.stats import Tally, Z, wilson
from harness.contract.judgements import CorrectedRate
from harness.contract.results import Cell, Run, Score

MIN_ANSWERS = 10
MAX_UNCOVERED = 0.1  # of a column's judged cells
SURELY_DRAWN = 5  # where a fair draw has so many answers with some rubrics, it has none less than one time in 100

Rubrics = frozenset[str]  # the keys of an answer's rubrics


class Label(BaseModel):
    """A person's label beside the judge's verdict. It holds digests and no text."""

    rubric: str
    answer: str
    person: bool
    judge: bool
    control: bool = Field(default=False, description="The answer is a control's.")


class Calibration(BaseModel):
    judge: str = Field(description="As `provider:model-id`.")
    labels: list[Label] = []
    drawn_from: list[str] = Field(default=[], description="The rubrics of the runs that the labels are a sample of.")

    def updated(self, labels: Sequence[Label], drawn_from: Iterable[str]) -> "Calibration":
        """Return it with these labels in place of any earlier ones on the same rubrics."""
        replaced = {label.rubric for label in labels}
        kept = [label for label in self.labels if label.rubric not in replaced]
        return Calibration(
            judge=self.judge, labels=[*kept, *labels], drawn_from=sorted({*self.drawn_from, *drawn_from})
        )


def rubrics_of(cell: Cell) -> Rubrics:
    """Return the rubrics on which the judge decided a cell. One that code had already failed has none."""
    return frozenset(check.rubric for check in cell.checks if check.rubric) if cell.measured else frozenset()


def corrected_rates(run: Run, calibration: Calibration) -> dict[str, CorrectedRate]:
    """Return, for each column with a judged cell, its corrected pass rate or the reason why it has none."""
    rates, controls = {}, run.controls
    for model, cells in by_model(run.cells).items():
        if any(map(rubrics_of, cells)):
            # The judge's record on scripted answers says nothing of a model's.
            labels = [label for label in calibration.labels if model in controls or not label.control]
            peers = [cell for cell in run.cells if (cell.model in controls) == (model in controls)]
            rates[model] = _column_rate([cell for cell in cells if cell.measured], peers, labels, calibration)
    return rates


def _column_rate(cells: list[Cell], peers: list[Cell], labels: list[Label], calibration: Calibration) -> CorrectedRate:
    in_run = Counter(filter(None, map(rubrics_of, peers)))
    answers = _whole_answers(labels, in_run)
    covered, drawn_from = {rubrics for rubrics, _, _ in answers}, set(calibration.drawn_from)
    # A sample speaks for the rubrics that it passed over by chance, as where each row of a table fills in its own.
    rare = SURELY_DRAWN * in_run.total() / max(len(answers), 1)
    covered |= {rubrics for rubrics, count in in_run.items() if count < rare and rubrics <= drawn_from}
    judged = [cell for cell in cells if rubrics_of(cell)]
    measured = [cell for cell in judged if rubrics_of(cell) in covered]
    uncovered = Tally.of(cell for cell in judged if rubrics_of(cell) not in covered)
    agreement = Agreement.of((person, judge) for _, person, judge in answers)

    if not answers:
        return CorrectedRate(problem="no model's answer has been labelled on the same rubrics")
    if uncovered.measured > MAX_UNCOVERED * len(judged):
        return CorrectedRate(problem=f"the labels leave out the rubrics of {plural(uncovered.measured, 'judged cell')}")
    if len(answers) < MIN_ANSWERS or not (agreement.good.measured and agreement.bad.measured):
        good, bad = agreement.good.measured, agreement.bad.measured
        return CorrectedRate(problem=f"the labels are too few, with {good:,} good and {bad:,} bad answers")
    correction = corrected(Tally.of(measured).rate or 0, _samples(measured), agreement)
    if correction is None:
        return CorrectedRate(problem=f"on {len(answers):,} labelled answers, the judge is no better than chance")

    # Code decided the other cells, so their results stand. Which cells reach the judge is a matter of chance too.
    share, samples = len(measured) / len(cells), _samples(cells)
    others = (Tally.of(cells).passed - Tally.of(measured).passed) / len(cells)
    rate, centre = others + share * correction.rate, others + share * correction.centre
    between = max(others + share * correction.rate**2 - rate**2, 0)
    half = Z * sqrt((share * correction.error) ** 2 + between / samples)
    at_best = wilson(rate, samples)  # what a perfect judge would give
    low = min(centre - half, at_best[0]) - uncovered.passed / len(cells)  # each of those verdicts may be wrong
    high = max(centre + half, at_best[1]) + uncovered.missed / len(cells)
    return CorrectedRate(rate=clipped(rate), interval=(clipped(low), clipped(high)), labelled=len(answers))


def _whole_answers(labels: list[Label], in_run: Counter[Rubrics]) -> list[tuple[Rubrics, bool, bool]]:
    """Return each answer that was labelled on all the rubrics of some cell, with the person's and judge's verdicts."""
    used, by_answer = frozenset().union(*in_run), defaultdict(list)
    for label in labels:
        if label.rubric in used:
            by_answer[label.answer].append(label)
    answers = []
    for own in by_answer.values():
        # Where no cell has these rubrics together, each label still speaks for the cells with its rubric alone.
        for group in [own] if frozenset(label.rubric for label in own) in in_run else [[label] for label in own]:
            if (rubrics := frozenset(label.rubric for label in group)) in in_run:
                answers.append((rubrics, all(label.person for label in group), all(label.judge for label in group)))
    return answers


def _samples(cells: list[Cell]) -> float:
    """Return how many independent trials these are worth, since those of one task tend to agree."""
    passed, trials = Counter(cell.task for cell in cells if cell.status == "pass"), Counter(cell.task for cell in cells)
    return effective_samples({task: Score(hits=passed[task], samples=count) for task, count in trials.items()})
