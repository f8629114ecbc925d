"""Says what a run found in one plain sentence. The most urgent finding is the one that it gives."""

from collections.abc import Sequence

from harness.analysis.formatting import listed, percent, plural
from harness.analysis.ranking import ModelPair
from harness.analysis.stats import Tally
from harness.contract.review import EVERY_MODEL, EVERY_TASK, Gate, Review
from harness.report.variants import widest_comparisons

_WORDS = {"better": "{} is better than {}", "worse": "{} is worse than {}", "cannot tell": "Cannot tell {} from {}"}


def fall_since_earlier_runs(review: Review) -> str | None:
    regressions = [finding for finding in review.findings if finding.kind == "regression"]
    models, tasks = {one.model for one in regressions}, [one.task for one in regressions]
    # A pooled fall does not say that each of its models or tasks fell.
    if falling := [one.model for one in regressions if one.task == EVERY_TASK]:
        return "The overall pass rate fell" + ("" if EVERY_MODEL in falling else f" for {listed(falling, 3)}")
    if EVERY_MODEL in models:
        return f"The pass rate fell on {listed(tasks, 3)}"
    if regressions:
        who = models.pop() if len(models) == 1 else plural(len(models), "model")
        return f"{who} regressed on {listed(tasks, 3)}"
    worse = [change for change in review.rate_changes if change.verdict == "worse"]
    if worse:
        rates, whose = listed((change.rate for change in worse), 3), listed((change.model for change in worse), 3)
        return f"{rates} got worse for {whose}"
    return None


def variant_finding(review: Review, *, many_models: bool) -> str | None:
    """Name the variant that gained the most, or else the one that lost the most."""
    comparisons = widest_comparisons(review.variants)
    if not comparisons:
        return None
    order = list(_WORDS)
    chosen = min(
        comparisons, key=lambda one: (order.index(one.differences[0].verdict), -abs(one.differences[0].change))
    )
    rate = chosen.differences[0]
    where = f" on {chosen.rows[0]}" if many_models and len(chosen.rows) == 1 else ""
    words = _WORDS[rate.verdict].format(chosen.variant, chosen.against)
    return f"{words}{where}: {percent(rate.variant)} against {percent(rate.base)}"


def ranking_finding(pairs: Sequence[ModelPair], tallies: dict[str, Tally]) -> str | None:
    """A model is the best only if the test puts it ahead of every other."""
    if len(pairs) == 1:
        pair = pairs[0]
        if not pair.tasks:
            return None
        shared = {pair.first: pair.first_tally, pair.second: pair.second_tally}
        first, second = pair.order or (pair.first, pair.second)
        words = _WORDS["better" if pair.order else "cannot tell"].format(first, second)
        return f"{words}: {percent(shared[first].rate)} against {percent(shared[second].rate)}"
    rates = {name: tallies[name].rate or 0 for pair in pairs for name in (pair.first, pair.second)}
    winners = [pair.order[0] for pair in pairs if pair.order]
    for name, rate in rates.items():
        if winners.count(name) == len(rates) - 1:
            others = [other for rival, other in rates.items() if rival != name]
            return f"{name} is the best of {len(rates)} models: {percent(rate)} against {_span(others)}"
    return f"None of {len(rates)} models is clearly the best: they passed {_span(list(rates.values()))}"


def _span(rates: Sequence[float]) -> str:
    return " to ".join(dict.fromkeys([percent(min(rates)), percent(max(rates))]))


def with_failed_gates(finding: str, gates: Sequence[Gate]) -> str:
    flags = [gate.name for gate in gates if gate.name.startswith("--")]
    thresholds = [plural(len(gates) - len(flags), "threshold")] if len(gates) > len(flags) else []
    failed = " and ".join(dict.fromkeys(thresholds + flags))
    return f"{finding}, and {failed} failed" if failed else finding
