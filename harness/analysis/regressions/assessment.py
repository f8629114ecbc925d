"""Applies the rule for a pair and the rule for a pool to a run's marks, before each round of reruns and at the end."""

from collections import defaultdict
from collections.abc import Container, Iterable, Mapping, Sequence
from typing import NamedTuple

from harness.analysis.regressions import pools
from harness.analysis.regressions.pairs import REGRESSED, Diagnosis, Pair, count_reruns, diagnose, folded, past_of
from harness.analysis.regressions.pools import Member, Pool, Scope, recovery_of, scopes_of, suspect_pools
from harness.contract.review import PooledFall, Track


class StandingFalls:
    """Finds the pooled falls that stand over a pair. A control is in no pool."""

    def __init__(self, falls: Sequence[PooledFall], controls: Container[str]) -> None:
        self._falls = falls
        self._controls = controls
        self._places: dict[Scope, list[int]] = defaultdict(list)
        for place, fall in enumerate(falls):
            self._places[fall.model.lower(), fall.task.lower()].append(place)

    def places_over(self, pair: Pair) -> list[int]:
        """Return the place of each in the list of falls, oldest first."""
        if not self._falls or pair[0] in self._controls:
            return []
        return sorted(place for scope in scopes_of(folded(pair)) for place in self._places.get(scope, []))

    def levels(self, pair: Pair) -> list[str]:
        """Return the runs that confirmed them."""
        return [self._falls[place].confirmed for place in self.places_over(pair)]

    def level(self, pair: Pair, older_than: int | None = None) -> str | None:
        """Return the run that confirmed the newest of them, or the newest before some place."""
        places = [place for place in self.places_over(pair) if older_than is None or place < older_than]
        return self._falls[places[-1]].confirmed if places else None


class Assessment(NamedTuple):
    diagnoses: dict[Pair, Diagnosis]
    fallen: list[Pool]  # the pools that this run confirms
    recovered: set[int]  # the places of the standing falls that it ends
    to_rerun: list[Pair]


class Assessor:
    """Assesses one run against one history. A pair is weighed again only when its marks have changed."""

    def __init__(self, tracks: Mapping[Pair, Track], falls: Sequence[PooledFall], controls: Container[str]) -> None:
        self._tracks = tracks
        self._falls = falls
        self._controls = controls
        self._standing = StandingFalls(falls, controls)
        self._weighed: dict[Pair, tuple[Member, Diagnosis]] = {}

    def assess(self, marks: Mapping[Pair, str]) -> Assessment:
        diagnoses, members = {}, {}
        for pair, own_marks in marks.items():
            member, diagnoses[pair] = self._weigh(pair, own_marks)
            if member.past.well.measured and member.past.last not in REGRESSED and pair[0] not in self._controls:
                members[pair] = member
        fallen, explained, in_doubt = [], set[Pair](), set[Pair]()
        for pool in suspect_pools(members):
            if pool.confirmed:
                fallen.append(pool)
                explained.update(pool.members)
            if pool.wants_rounds:
                in_doubt.update(pool.members)
        recovered = set()
        for place, pairs in self._measured_in_falls(marks).items():
            evidence = self._recovery(place, pairs, marks)
            if evidence >= pools.RECOVERED:
                recovered.add(place)
            elif evidence > 1:
                in_doubt.update(pairs)
        to_rerun = []
        for pair, diagnosis in diagnoses.items():
            for_its_pool = pair in in_doubt and count_reruns(marks[pair]) < pools.MAX_ROUNDS
            if for_its_pool or (diagnosis.wants_rerun and pair not in explained):
                to_rerun.append(pair)
        return Assessment(diagnoses, fallen, recovered, to_rerun)

    def _weigh(self, pair: Pair, marks: str) -> tuple[Member, Diagnosis]:
        known = self._weighed.get(pair)
        if known is None or known[0].marks != marks:
            past = known[0].past if known else past_of(self._tracks.get(pair), self._standing.level(pair))
            known = self._weighed[pair] = Member.of(past, marks), diagnose(past, marks)
        return known

    def _measured_in_falls(self, measured: Iterable[Pair]) -> dict[int, list[Pair]]:
        pairs = defaultdict(list)
        for pair in measured if self._falls else ():
            for place in self._standing.places_over(pair):
                if pair in self._tracks:
                    pairs[place].append(pair)
        return pairs

    def _recovery(self, place: int, pairs: Sequence[Pair], marks: Mapping[Pair, str]) -> float:
        """Weigh a standing fall. Too few of its pairs cannot end it."""
        if len(pairs) < pools.MIN_PAIRS:
            return 0
        # A pair in a regression of its own is still reported once the others are back.
        others = [pair for pair in pairs if self._tracks[pair].since is None]
        results = []
        for pair in others if len(others) >= pools.MIN_PAIRS else pairs:
            track = self._tracks[pair]
            results.append((track, past_of(track, self._standing.level(pair, older_than=place)), marks[pair]))
        return recovery_of(self._falls[place], results)
