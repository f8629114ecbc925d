"""Weighs a run, its baseline and the suite's rules into the `Review` that every report shows."""

from collections.abc import Iterable, Sequence
from itertools import chain, tee

from harness.analysis.prompt_changes import prompt_notes
from harness.analysis.rate_changes import add_rate_changes
from harness.analysis.regressions.findings import review_tasks
from harness.analysis.rules import Rules, check_gates
from harness.analysis.variants import compare_variants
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
    """Compare a run with its baseline, compare its variants with each other, and check its gates.

    `earlier` gives the suite's stored runs, newest first. They are read only as far as is needed.
    """
    result = Review() if run.by_rates_alone else review_tasks(run, baseline, rules)
    earlier, for_prompts = tee(earlier)
    result.notes += prompt_notes(run, result, chain([baseline] if baseline else [], for_prompts))
    if run.rates and not run.failed_in:
        add_rate_changes(result, run, baseline, rules, earlier)
    result.gates = check_gates(run, rules, require, strict)
    if run.failed_in:
        result.notes.append("These cells were chosen for their misses, so nothing is compared and no history changes.")
    elif not run.shard:
        result.variants = compare_variants(run)
    elif any(model.variant for model in run.models):
        result.notes.append("Variants are compared once the shards are merged.")
    return result
