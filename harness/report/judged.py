"""Words what is known of a judge: its agreement with labels, and the pass rates that it decided."""

from collections import defaultdict
from collections.abc import Mapping

from harness.analysis.agreement import ENOUGH, Agreement, Figure
from harness.analysis.calibration import rubrics_of
from harness.analysis.formatting import listed, percent_within
from harness.contract.judgements import CorrectedRate
from harness.contract.results import Run

_NO_LABELS = CorrectedRate(problem="no labels have measured this judge")


def judged_rates(run: Run) -> dict[str, CorrectedRate]:
    """Return what is known of each column whose pass rate rests on the judge."""
    columns = dict.fromkeys(cell.model for cell in run.cells if rubrics_of(cell)) if run.judge else {}
    return {name: run.corrected.get(name, _NO_LABELS) for name in columns}


def beside_rate(judged: CorrectedRate | None) -> str:
    if judged is None:
        return ""
    return ", not calibrated" if judged.problem else f", corrected {percent_within(judged.rate, judged.interval)}"


def judge_lines(run: Run, rates: Mapping[str, CorrectedRate]) -> list[str]:
    by_problem = defaultdict(list)
    for name, rate in rates.items():
        by_problem[rate.problem].append(name)
    judge, lines = run.judge.name if run.judge else "", []
    for problem, names in by_problem.items():
        subject = f"Judged by {judge}" + (f" for {listed(names, 3)}" if len(by_problem) > 1 else "")
        if problem:
            fix = "Label answers with `conch-eval export labels`, and give them to `conch-eval calibrate`."
            lines.append(f"{subject}, not calibrated: {problem}. {fix}")
        else:
            lines.append(
                f"{subject}, and corrected in the totals by {rates[names[0]].labelled:,} labelled answers. "
                "Every other figure takes its verdicts as they are."
            )
    return lines


def agreement_lines(agreement: Agreement) -> list[str]:
    good, bad = agreement.good, agreement.bad
    lines = [
        f"Sensitivity {_share(agreement.sensitivity)}: it passed {good.passed:,} of {good.measured:,} labelled yes.",
        f"Specificity {_share(agreement.specificity)}: it failed {bad.missed:,} of {bad.measured:,} labelled no.",
        f"Kappa {_kappa(agreement.kappa)}, where 0 is chance and 1 is full agreement. The intervals are at 95%.",
    ]
    if agreement.too_few:
        lines.append(f"The labels are too few to say how good it is. Label at least {ENOUGH} of each, yes and no.")
    if agreement.no_better_than_chance:
        lines.append("On these labels it is no better than chance. Reword the rubric, or try another judge.")
    return lines


def agreement_summary(agreement: Agreement) -> str:
    figures = f"sensitivity {_share(agreement.sensitivity)}, specificity {_share(agreement.specificity)}"
    chance = " That is no better than chance." if agreement.no_better_than_chance else ""
    return f"{agreement.labels:,} labels, {figures}, kappa {_kappa(agreement.kappa)}.{chance}"


def _share(figure: Figure | None) -> str:
    return percent_within(*figure) if figure else "unknown"


def _kappa(figure: Figure | None) -> str:
    return "{:.2f} ({:.2f} to {:.2f})".format(figure.value, *figure.interval) if figure else "unknown"
