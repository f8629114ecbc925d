"""Finds a fall that is spread over a model's tasks, a task's models or the whole run, and says when it has ended.

The evidence of a pool is the product of its pairs'. Each pair is compared with its own history, so hard tasks and weak
models can share a pool with easy and strong ones. `scripts/simulate_nights.py` measures this rule too.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from itertools import zip_longest
from math import log
from typing import NamedTuple

from harness.analysis.regressions.evidence import (
    CACHED,
    SIZES,
    LogRatios,
    evidence_of_recovery,
    from_log,
    log_mean,
    log_ratios,
    smoothed,
)
from harness.analysis.regressions.pairs import WINDOW, Pair, Past, Split, count, folded, splits_of
from harness.analysis.stats import Tally
from harness.contract.review import EVERY, Change, PooledFall, Track

SUSPECT = 10  # the evidence of a fall above which a pool gets extra rounds
CONFIRMED = 5000
RECOVERED = 1000
MAX_ROUNDS = 3  # extra cells for each pair of a pool, in one run
MANY_TASKS = 40  # a pool over fewer gets those rounds even when it is confirmed without them
PAIR_CAP = 30  # the most evidence that one pair gives, so that a task which broke alone is not its model's fall
MIN_PAIRS = 4  # that missed, in a fall that is confirmed. One fewer can make a pool suspect.
MIN_SHARE = 0.1  # of the pool's pairs, likewise. Half of that can make it suspect.
REST_SUSPECT, REST_CONFIRMED = 2, 20  # what the whole run needs of the pairs outside its worst models or tasks
CHANGE_WEIGHT = 20  # how much likelier a fall is to begin in a run in which something changed
LOWEST_FALL, HIGHEST_FALL = 0.5, 0.95  # a recovery is weighed against a pass rate of this share of the old one

Scope = tuple[str, str]  # a model and a task, of which one or both are `EVERY`
WHOLE_RUN = (EVERY, EVERY)


class Member(NamedTuple):
    past: Past
    marks: str
    capped: list[float]  # logarithms of evidence: each size of fall for this run, then each for the run before

    @classmethod
    def of(cls, past: Past, marks: str) -> "Member":
        capped: list[float] = []
        for split in splits_of(past, marks)[:WINDOW]:
            capped += _capped(split)
        return cls(past, marks, capped)

    def split(self, runs_back: int) -> Split:
        """Split its results so many runs ago, or as far back as they go."""
        return splits_of(self.past, self.marks)[: runs_back + 1][-1]


@lru_cache(maxsize=CACHED)
def _capped(split: Split) -> LogRatios:
    return tuple(min(ratio, log(PAIR_CAP)) for ratio in log_ratios(*split))


class Pool(NamedTuple):
    """Holds some pairs that look as if they fell together."""

    scope: Scope
    members: dict[Pair, Member]
    log_evidence: float
    confirmed: bool

    @property
    def wants_rounds(self) -> bool:
        """Say whether it needs extra rounds. Every model meets the same values, so a few hard ones look like a fall."""
        return not self.confirmed or len({task for _, task in self.members}) < MANY_TASKS


def scopes_of(pair: Pair) -> list[Scope]:
    return [(pair[0], EVERY), (EVERY, pair[1]), WHOLE_RUN]


def suspect_pools(members: Mapping[Pair, Member]) -> list[Pool]:
    """Return the pools that are confirmed, no two of which share a pair, and then those that are only suspect.

    The same misses can count against a model, some tasks and the whole run. The kind that explains most takes them.
    """
    confirmed: list[Pool] = []
    while True:
        pools = _models_and_tasks(members)
        models = [pool for pool in pools if pool.confirmed and pool.scope[0] != EVERY]
        tasks = [pool for pool in pools if pool.confirmed and pool.scope[1] != EVERY]
        best = max(models, tasks, key=_explained)
        whole = _whole_run(members, parts=best or sorted(pools, key=lambda pool: pool.log_evidence)[-1:])
        if whole and whole.confirmed:
            return [*confirmed, whole]
        if not best:
            return confirmed + pools + ([whole] if whole else [])
        confirmed += best
        members = _without(members, best)


def _explained(pools: Iterable[Pool]) -> float:
    return sum(pool.log_evidence - log(CONFIRMED) for pool in pools)


def _without(members: Mapping[Pair, Member], pools: Iterable[Pool]) -> dict[Pair, Member]:
    taken = {pair for pool in pools for pair in pool.members}
    return {pair: member for pair, member in members.items() if pair not in taken}


def _models_and_tasks(members: Mapping[Pair, Member]) -> list[Pool]:
    groups: dict[Scope, dict[Pair, Member]] = defaultdict(dict)
    for pair, member in members.items():
        groups[pair[0], EVERY][pair] = groups[EVERY, pair[1]][pair] = member
    pools = (_weigh_pool(scope, group) for scope, group in groups.items())
    return [pool for pool in pools if pool]


def _whole_run(members: Mapping[Pair, Member], parts: Sequence[Pool]) -> Pool | None:
    """Weigh the whole run. It has fallen only if the pairs outside its most suspect `parts` look fallen too."""
    if len({model for model, _ in members}) < 2 or len({task for _, task in members}) < 2:
        return None  # it is only another name for the pool of its one model or task
    whole = _weigh_pool(WHOLE_RUN, dict(members))
    if whole is None or not (rest := _without(members, parts)):
        return whole
    log_evidence = max(_by_start(_multiplied(member.capped for member in rest.values())))
    if log_evidence <= log(REST_SUSPECT):
        return None
    return whole._replace(confirmed=whole.confirmed and log_evidence >= log(REST_CONFIRMED))


def _weigh_pool(scope: Scope, members: dict[Pair, Member]) -> Pool | None:
    if len(members) < MIN_PAIRS:
        return None
    totals = _multiplied([member.capped for member in members.values()])
    if max(totals) <= log(SUSPECT):  # as for most pools, and no mean is above its largest part
        return None
    by_start = _by_start(totals)
    log_evidence = max(by_start)
    if log_evidence <= log(SUSPECT) or not any(count(member.marks).missed for member in members.values()):
        return None
    runs_back = by_start.index(log_evidence)
    missed = sum(member.split(runs_back).after.missed > 0 for member in members.values())
    if missed < max(MIN_PAIRS - 1, MIN_SHARE / 2 * len(members)):
        return None
    is_spread = missed >= max(MIN_PAIRS, MIN_SHARE * len(members))
    return Pool(scope, members, log_evidence, confirmed=is_spread and log_evidence >= log(CONFIRMED))


def _multiplied(ratios: Iterable[Sequence[float]]) -> list[float]:
    """Multiply the pairs' evidence, by adding its logarithms."""
    return list(map(sum, zip_longest(*ratios, fillvalue=0.0)))


def _by_start(totals: Sequence[float]) -> list[float]:
    """Average over the sizes, for a fall that began in this run, in the run before it, and so on."""
    return [log_mean(totals[start : start + len(SIZES)]) for start in range(0, len(totals), len(SIZES))]


class Changes:
    def __init__(self, changes: Iterable[Change]) -> None:
        self._by_scope: dict[Scope, list[Change]] = defaultdict(list)
        for change in changes:
            self._by_scope[change.model.lower(), change.task.lower()].append(change)

    def by_run(self, pairs: Iterable[Pair]) -> dict[str, list[str]]:
        """Return the text of each change that touched one of the pairs, under the run in which it was first seen."""
        scopes = dict.fromkeys(scope for pair in pairs for scope in scopes_of(folded(pair)))
        texts = defaultdict(list)
        for scope in scopes:
            for change in self._by_scope.get(scope, []):
                texts[change.run].append(change.text)
        return dict(texts)


def describe_fall(pool: Pool, run_id: str, changes: Changes) -> PooledFall:
    """Work out when a confirmed fall began, how large it is, and what changed then."""
    runs = [run_id, *_earlier_runs(pool.members.values())]
    changed = changes.by_run(pool.members)
    weights = _by_start(_multiplied(map(_uncapped, pool.members.values())))
    for runs_back in range(len(weights)):
        if runs[runs_back] in changed:
            weights[runs_back] += log(CHANGE_WEIGHT)
    runs_back = weights.index(max(weights))
    runs = runs[runs_back::-1]
    before, after = _expected_and_seen(member.split(runs_back) for member in pool.members.values())
    return PooledFall(
        model=pool.scope[0],
        task=pool.scope[1],
        runs=runs,
        confirmed=run_id,
        pairs=len(pool.members),
        before=before,
        passed=after.passed,
        missed=after.missed,
        evidence=float(f"{from_log(pool.log_evidence):.2g}"),
        changes=list(dict.fromkeys(text for run in runs for text in changed.get(run, []))),
    )


def _uncapped(member: Member) -> list[float]:
    return [ratio for split in splits_of(member.past, member.marks)[:WINDOW] for ratio in log_ratios(*split)]


def _earlier_runs(members: Iterable[Member]) -> list[str]:
    """Name the run before this one, the run before that, and so on, as most of the pairs had them."""
    votes: dict[int, Counter[str]] = defaultdict(Counter)
    for member in members:
        for place, entry in enumerate(member.past.recent[: WINDOW - 1]):
            votes[place][entry.run] += 1
    return [runs.most_common(1)[0][0] for runs in votes.values()]


def _expected_and_seen(splits: Iterable[Split]) -> tuple[float, Tally]:
    """Return the pass rate that each pair's history gives for its later cells, and what those cells did.

    Reruns go to the pairs that miss, so two plain totals would differ even if no pair had changed.
    """
    expected, seen = 0.0, Tally()
    for before, after in splits:
        if before.rate is not None:
            expected += before.rate * after.measured
            seen = seen.plus(after)
    return expected / max(seen.measured, 1), seen


def recovery_of(fall: PooledFall, results: Sequence[tuple[Track, Past, str]]) -> float:
    """Return the evidence that a pool is back at its old pass rate, in this run or since one of the last few.

    `results` gives each measured pair's track, its past before the fall, and its marks in this run.
    """
    share = fall.passed / (fall.passed + fall.missed) / fall.before
    share = min(max(share, LOWEST_FALL), HIGHEST_FALL)
    history_size = sum(past.well.measured for _, past, _ in results)
    weights = []
    for runs_back in range(WINDOW):
        splits = [
            Split(past.well, count(_last_marks(track, fall, runs_back) + marks)) for track, past, marks in results
        ]
        expected, seen = _expected_and_seen(splits)
        well = smoothed(expected * history_size, history_size)
        weights.append(evidence_of_recovery(seen, well, well * share))
    return max(weights)


def _last_marks(track: Track, fall: PooledFall, runs: int) -> str:
    """Join the marks of a pair's last runs, as far back as the confirming of the fall."""
    marks = ""
    for entry in track.history[: -runs - 1 : -1]:
        if entry.fall is None or entry.run in fall.runs:
            break
        marks += entry.marks
    return marks
