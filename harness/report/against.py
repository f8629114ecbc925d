"""Words the verdict on an edit. The terminal, Markdown and HTML reports of a run with `--against` draw from this."""

import json
import re
from collections.abc import Iterator
from difflib import SequenceMatcher
from functools import cached_property
from typing import NamedTuple

from harness.analysis.against import is_lost
from harness.analysis.formatting import listed, percent, plural
from harness.analysis.prompt_changes import MAX_WORDS, difference
from harness.contract.against import Against, CaseChange, CaseKind, Comparison, Edit, RateComparison
from harness.contract.results import Cell, Run
from harness.contract.review import EVERY

HEADINGS: dict[CaseKind, str] = {
    "broken": "Broken",
    "unsettled": "Unsettled",
    "accepted": "Accepted",
    "mended": "Mended",
    "flaky": "Flaky",
    "failing": "Already failing",
    "new": "New",
}
WITH_ANSWERS = ("broken", "unsettled", "accepted", "mended")
MAX_ENTRIES = 30  # that are offered for accepted.json
_CONTEXT = 12  # words on each side of an edit
_CONCLUSIONS = {
    "worse": "worse",
    "accepted": "worse, and accepted",
    "unsettled": "perhaps worse, but its reruns were cut short",
    "better": "better",
    "noise": "a change that luck alone could give",
}


class Shown(NamedTuple):
    """A case, with the cell of each version that shows its difference."""

    change: CaseChange
    title: str
    before: Cell | None
    after: Cell

    @property
    def has_answers(self) -> bool:
        """Say whether its two answers are worth showing. A cell that was lost has none."""
        return self.change.kind in WITH_ANSWERS and not (not self.before or is_lost(self.before) or is_lost(self.after))


class Group(NamedTuple):
    kind: CaseKind
    heading: str
    cases: list[Shown]

    def folded(self) -> list[Shown]:
        """Return the cases, with those that have no answers and the same story joined under one title."""
        alike: dict[object, list[Shown]] = {}
        for case in self.cases:
            alike.setdefault(case.after.id if case.has_answers else case.change.detail, []).append(case)
        return [cases[0]._replace(title=listed((case.title for case in cases), 8)) for cases in alike.values()]


def edit_line(edit: Edit, *, quoting: bool = True) -> str:
    tasks = listed(edit.tasks) + (", ..." if edit.cases > len(edit.tasks) >= 5 else "")
    words = ""
    if quoting and edit.before is not None:
        words = f": {difference(_flattened(edit.before), _flattened(edit.after or ''))}"
    return f"{edit.what[0].upper()}{edit.what[1:]}, in {plural(edit.cases, 'case')} ({tasks}){words}"


def _flattened(text: str) -> str:
    """Take the layout and the quotes out of indented JSON, which would be escaped on one line."""
    return " ".join(text.replace('"', "").split()) if text.startswith(("{\n", "[\n")) else text


def plan_lines(against: Against, cases: int) -> list[str]:
    """Say what will run, and why."""
    if not cases:
        same = f"Every cell would be told the same as at {against.name}, so nothing is run."
        return [f"{same} To try an edit of only the checks, use recheck.", *side_notes(against)]
    reached = f"The edit since {against.name} reaches {plural(cases, 'case')}. Each that differs is run again."
    return [reached, *(f"- {edit_line(edit)}" for edit in against.edits), *side_notes(against)]


def side_notes(against: Against) -> list[str]:
    notes = [f"Not listed: {plural(against.more_edits, 'smaller edit')}."] if against.more_edits else []
    if against.unreached and against.edits:
        notes.append(f"Not reached by the edit, so not run: {plural(against.unreached, 'case')}.")
    if against.removed:
        notes.append(f"No longer in the suite: {listed(against.removed, 6)}.")
    if against.renamed:
        notes.append(f"Renamed: {listed((f'{old} to {new}' for new, old in against.renamed.items()), 3)}.")
    return notes


def marked_words(edit: Edit) -> Iterator[tuple[str, str]]:
    """Yield the pieces of an edited text, each as `same`, `removed` or `added`. Long unchanged runs are cut."""
    old, new = (re.findall(r"\s+|\S{1,80}", text or "") for text in (edit.before, edit.after))
    while old and new and old[-1] == new[-1] and old[-1].isspace():  # or a file's last line end would count as edited
        del old[-1], new[-1]
    same = next((index for index, pair in enumerate(zip(old, new, strict=False)) if pair[0] != pair[1]), None)
    start = max(0, (min(len(old), len(new)) if same is None else same) - 2 * _CONTEXT)
    is_cut = max(len(old), len(new)) > start + MAX_WORDS
    old, new = old[start : start + MAX_WORDS], new[start : start + MAX_WORDS]
    if start:
        yield "same", "… "
    for tag, old_start, old_end, new_start, new_end in SequenceMatcher(str.isspace, old, new, False).get_opcodes():
        removed, added = old[old_start:old_end], new[new_start:new_end]
        if tag != "equal":
            yield from ((kind, "".join(words)) for kind, words in (("removed", removed), ("added", added)) if words)
        elif len(added) > 5 * _CONTEXT:
            yield "same", "".join([*added[: 2 * _CONTEXT], " … ", *added[-2 * _CONTEXT :]])
        else:
            yield "same", "".join(added)
    if is_cut:
        yield "same", " …"


class EditReport:
    def __init__(self, run: Run, against: Against, comparison: Comparison) -> None:
        self.against, self.comparison = against, comparison
        self._is_partial = bool(run.partial)
        cells, has_columns = {cell.id: cell for cell in run.all_cells}, len({cell.model for cell in run.cells}) > 1
        controls = run.controls
        self.cases: dict[CaseKind, list[Shown]] = {}
        for case in comparison.cases:
            is_control = case.model in controls
            column = f" on {case.model}{' (control)' * is_control}" if has_columns or is_control else ""
            shown = Shown(case, case.task + column, cells.get(case.before_cell or ""), cells[case.after_cell])
            self.cases.setdefault(case.kind, []).append(shown)
        self.groups = [Group(kind, HEADINGS[kind], shown) for kind, shown in self.cases.items()]

    @cached_property
    def edits(self) -> list[tuple[str, list[tuple[str, str]]]]:
        return [(edit_line(edit, quoting=False), list(marked_words(edit))) for edit in self.against.edits]

    @property
    def is_inconclusive(self) -> bool:
        return self.comparison.unsettled or bool(self.against.edits and not self.comparison.compared)

    @property
    def headline(self) -> str:
        name, comparison = self.against.name, self.comparison
        broken = [shown.title for shown in self.cases.get("broken", [])]
        if broken:
            return f"Worse than {name}: the edit broke {plural(len(broken), 'case')} ({listed(broken, 4)})"
        for rate in comparison.rates:
            if rate.conclusion == "worse":
                return f"Worse than {name}: {_subject(rate)} fell from {_both_rates(rate)}"
        if comparison.unsettled:
            count = len(self.cases.get("unsettled", []))
            what = f"{plural(count, 'case')} could not be settled" if count else "too little was measured"
            return f"Cannot tell whether this is worse than {name}: {what}"
        if not self.against.edits:
            return f"No worse than {name}: the edit reaches no cell, so nothing was run"
        if not comparison.compared:
            return f"Nothing to compare with {name}: the edit reaches only new cases"
        if accepted := len(self.cases.get("accepted", [])):
            return f"No worse than {name}, apart from {plural(accepted, 'accepted case')}"
        if any(rate.conclusion == "accepted" for rate in comparison.rates):
            return f"No worse than {name}, apart from an accepted fall in the pass rate"
        return f"No worse than {name}: the edit broke none of the {plural(comparison.compared, 'case')} that it reaches"

    @property
    def lead(self) -> list[str]:
        comparison = self.comparison
        lines = [comparison.unmeasured] if comparison.unmeasured else []
        if counts := [f"{len(cases):,} {HEADINGS[kind].lower()}" for kind, cases in self.cases.items()]:
            lines.append(f"Cases: {', '.join(counts)}.")
        for rate in comparison.rates:
            if rate.before == rate.after and rate.conclusion == "noise":
                lines.append(f"Overall, {_subject(rate)} stayed at {percent(rate.after / rate.of)}.")
            elif rate.conclusion == "noise" and ("broken" in self.cases or "mended" in self.cases):
                # Those cases are confirmed, so to speak of luck would contradict them.
                lines.append(f"Overall, {_subject(rate)} went from {_both_rates(rate)}.")
            else:
                change = f"went from {_both_rates(rate)}, which is {_CONCLUSIONS[rate.conclusion]}"
                lines.append(f"Overall, {_subject(rate)} {change}.")
        if comparison.unsettled and not self._is_partial:  # which says so itself
            lines.append("Mend what stopped it, and go on with --resume.")
        return lines + side_notes(self.against)

    @property
    def advice(self) -> list[str]:
        """Return the lines of an `accepted.json` that would let the regressions through, or none."""
        scopes = [(rate.model, EVERY) for rate in self.comparison.rates if rate.conclusion == "worse"]
        scopes += [(case.model, case.task) for case in self.comparison.of_kind("broken")]
        entries = [json.dumps({"model": model, "task": task, "reason": "..."}) for model, task in scopes[:MAX_ENTRIES]]
        return ("[" + ",\n ".join(entries) + "]").splitlines() if entries else []


def _subject(rate: RateComparison) -> str:
    return "the pass rate of all the models" if rate.model == EVERY else f"the pass rate of {rate.model}"


def _both_rates(rate: RateComparison) -> str:
    return f"{percent(rate.before / rate.of)} to {percent(rate.after / rate.of)} of {plural(rate.of, 'trial')}"
