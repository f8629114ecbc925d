"""Writes one finding for each pooled fall, and says which pairs need none of their own."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping

from harness.analysis.formatting import listed, odds, percent, plural
from harness.analysis.regressions.assessment import StandingFalls
from harness.analysis.regressions.history import History
from harness.analysis.regressions.pairs import REGRESSED, Pair, count
from harness.analysis.regressions.pools import MIN_PAIRS
from harness.analysis.stats import Tally
from harness.contract.results import Run
from harness.contract.review import EVERY, EVERY_MODEL, EVERY_TASK, Finding, FindingKind, PooledFall

MAX_NAMED = 3  # changes, or pairs, in one finding

Entry = tuple[str, str, str | None]  # of `accepted.json`: a model, a task and perhaps the run that confirmed the fall


class FallFindings:
    """Reports the pooled falls of a history to which the run has been added."""

    def __init__(self, run: Run, history: History, accepted: Mapping[Entry, str]) -> None:
        self._run = run
        self._history = history
        self._accepted = {(model.lower(), task.lower(), ran): reason for (model, task, ran), reason in accepted.items()}
        self._falls = StandingFalls(history.falls, run.controls)
        self._marks: dict[int, list[str]] = defaultdict(list)  # of each fall's pairs, in this run
        self._regressed: dict[int, list[Pair]] = defaultdict(list)  # those that are also confirmed on their own
        for pair, track in history.tracks.items():
            for place in self._falls.places_over(pair):
                if track.history[-1].run == run.id:
                    self._marks[place].append(track.history[-1].marks)
                if track.since in history.falls[place].runs:
                    self._regressed[place].append(pair)

    def explains(self, pair: Pair) -> bool:
        """Say whether a pooled fall accounts for a pair's health. A regression from another time is its own."""
        track = self._history.tracks[pair]
        falls = [self._history.falls[place] for place in self._falls.places_over(pair)]
        if track.history[-1].verdict in REGRESSED:
            return any(track.since in fall.runs and not fall.ended for fall in falls)
        return bool(falls)

    def findings(self) -> Iterator[Finding]:
        """Yield a finding for each fall that stands, or that ended in this run."""
        seen = set()
        for place, fall in enumerate(self._history.falls):
            scope = fall.model.lower(), fall.task.lower()
            reason = self._accepted.get((*scope, fall.confirmed))
            if scope not in seen:
                reason = reason or self._accepted.get((*scope, None))
            seen.add(scope)
            if reason and not self._marks[place]:
                continue
            kind, detail = self._kind_and_detail(place, fall, reason)
            model, task = _in_words(fall.model, fall.task)
            yield Finding(kind=kind, model=model, task=task, detail=detail)

    def _kind_and_detail(self, place: int, fall: PooledFall, reason: str | None) -> tuple[FindingKind, str]:
        now = count("".join(self._marks[place]))
        if fall.ended:
            return "fixed", f"Passed {now}, and is back from the fall that began in run {fall.runs[0]}."
        text = _describe(fall)
        if fall.confirmed != self._run.id:
            text += f" It has stood since run {fall.confirmed}"
            text += f", and passed {now} in this one." if now.measured else ", and was not measured in this one."
        if regressed := self._regressed[place]:
            text += f" Also confirmed alone: {listed((' on '.join(pair) for pair in regressed), MAX_NAMED)}."
        if reason:
            return "accepted", f"{text} Accepted: {reason}"
        too_few_to_tell = len(self._marks[place]) < MIN_PAIRS and not now.missed
        return "open" if too_few_to_tell else "regression", text

    def advice(self) -> Iterator[str]:
        """Say how to accept each fall that fails the run, and which entries of `accepted.json` have done their work."""
        failing = {(finding.model, finding.task) for finding in self.findings() if finding.kind == "regression"}
        newest = {(fall.model, fall.task): fall for fall in self._history.falls if not fall.ended}
        for scope, fall in newest.items():
            if _in_words(*scope) in failing:
                entry = {"model": fall.model, "task": fall.task, "confirmed": fall.confirmed, "reason": "WHY"}
                yield f"To accept the fall of {_subject(*scope)}, add to accepted.json: {json.dumps(entry)}"
        standing = {(model.lower(), task.lower()) for model, task in newest}
        models = {EVERY} | {model.name.lower() for model in self._run.models if not model.skipped}
        tasks = {EVERY} | {task.id.lower() for task in self._run.tasks}
        for model, task, confirmed in self._accepted:
            if confirmed is None and (model, task) not in standing and model in models and task in tasks:
                yield (
                    f"No fall of {_subject(model, task)} stands: "
                    "remove it from accepted.json, where it would hide the next one."
                )


def _in_words(model: str, task: str) -> Pair:
    return EVERY_MODEL if model == EVERY else model, EVERY_TASK if task == EVERY else task


def _subject(model: str, task: str) -> str:
    return " on ".join(_in_words(model, task))


def _describe(fall: PooledFall) -> str:
    after = Tally(fall.passed, fall.missed)
    noun = "pair" if fall.model == fall.task == EVERY else "model" if fall.model == EVERY else "task"
    text = (
        f"The pass rate fell from {percent(fall.before)} to {percent(after.rate)} over {plural(fall.pairs, noun)}, "
        f"since run {fall.runs[0]} (passed {after} with reruns; evidence {odds(fall.evidence)})."
    )
    if not fall.changes:
        return f"{text} No model id, image or task is known to have changed then."
    named = [change.removesuffix(".") for change in fall.changes[:MAX_NAMED]]
    if more := len(fall.changes) - len(named):
        named.append(plural(more, "more change"))
    return f"{text} At that time: {'; '.join(change[0].lower() + change[1:] for change in named)}."
