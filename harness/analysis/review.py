"""A run, its baseline and the suite's rules, weighed into the `Review` that every report shows."""

from collections.abc import Iterable, Sequence

from harness.analysis import changes
from harness.analysis.experiments import experiment_review
from harness.analysis.gates import gates
from harness.analysis.history import extended, is_whole, respelt, tracks_before
from harness.analysis.rules import Rules
from harness.contract.results import Run
from harness.contract.review import Review


def review(
    run: Run,
    baseline: Run | None,
    rules: Rules,
    *,
    require: Sequence[str] = (),
    strict: bool = False,
    earlier: Iterable[Run] = (),
) -> Review:
    """`earlier` gives the suite's stored runs, newest first. Only a run with rates reads them."""
    found = experiment_review(run, baseline, rules, earlier) if run.rates else _task_review(run, baseline, rules)
    found.gates = gates(run, rules, require, strict)
    return found


def _task_review(run: Run, baseline: Run | None, rules: Rules) -> Review:
    before = tracks_before(run, baseline)
    accepted = respelt(rules.accepted, run)
    after = extended(before, run, accepted)
    return Review(
        baseline=_baseline_id(run, baseline),
        findings=changes.findings(run, before, after, accepted),
        warnings=list(changes.warnings(run, baseline, before)),
        notes=list(changes.notes(run, before, after, accepted)),
        tracks=list((after if is_whole(run) else before).values()),
    )


def _baseline_id(run: Run, baseline: Run | None) -> str | None:
    if baseline is None:
        return None
    if baseline.id == run.id:  # resumed: the comparison is with whatever it started from
        return baseline.review.baseline if baseline.review else None
    return baseline.id
