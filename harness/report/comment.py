"""Writes the verdict on an edit as Markdown that fits a pull request's comment."""

import html
from collections.abc import Iterator

from harness.contract.results import Cell
from harness.report.against import EditReport, Group
from harness.report.markdown import ICONS, code, first_lines, plain
from harness.report.summary import Summary
from harness.store.excerpts import excerpt
from harness.text import one_line, printable

# A comment holds 65,536 characters. Each part has its own share, so that a long one never crowds out the next.
LEAD_BYTES = 4000
EDIT_BYTES = 9000
BROKEN_BYTES = 26_000
OTHER_BYTES = 3000  # each of the other eight
ANSWER_CHARACTERS = 500


def render_comment(summary: Summary, edit: EditReport) -> str:
    blocks = [
        f"# {ICONS[summary.tone]} {plain(summary.headline)}",
        " ".join(map(plain, summary.lead)).encode()[:LEAD_BYTES].decode(errors="ignore"),
        first_lines("The edit", _edits(edit), len(edit.edits), EDIT_BYTES),
    ]
    gates = [f"- {code(summary.gate_line(gate))}" for gate in summary.failed_gates]
    blocks.append(first_lines("Failed gates", gates, len(gates), OTHER_BYTES))
    for group in edit.groups:
        if group.kind == "broken":
            blocks.append(first_lines(group.heading, _with_answers(group), len(group.cases), BROKEN_BYTES))
    entries = "\n".join(f"    {line}" for line in edit.advice)  # indented, so that no name can end the block
    if entries and len(entries) <= OTHER_BYTES:
        blocks.append(f"If that is intended, put this in `accepted.json`:\n\n{entries}")
    for group in edit.groups:
        if group.kind != "broken":
            lines = [f"- **{plain(case.title)}**: {code(one_line(case.change.detail))}" for case in group.folded()]
            blocks.append(first_lines(group.heading, lines, len(lines), OTHER_BYTES))
    return "\n\n".join(filter(None, [*blocks, plain(summary.facts)])) + "\n"


def _edits(edit: EditReport) -> Iterator[str]:
    for line, pieces in edit.edits:
        sides = []
        for sign, other in (("-", "added"), ("+", "removed")):
            text = excerpt("".join(text for kind, text in pieces if kind != other), 1500)
            sides.append([f"{sign} {part}" for part in printable(text).splitlines()])
        old, new = sides
        # Every line starts with its sign, so none can close the fence.
        changed = [part for part in old if f"+{part[1:]}" not in new] + [p for p in new if f"-{p[1:]}" not in old]
        yield "\n".join([plain(line), "", *(["```diff", *(changed or old + new), "```", ""] if pieces else [])])


def _with_answers(group: Group) -> Iterator[str]:
    for case in group.cases:
        cells = "".join(f"<td>{_answer(cell)}</td>" for cell in (case.before, case.after) if cell)
        yield (
            f"**{plain(case.title)}**: {plain(case.change.detail)}\n\n"
            f'<table><tr><td colspan="2">{_quoted(case.after.question)}</td></tr>'
            f"<tr><th>Before</th><th>After</th></tr><tr>{cells}</tr></table>\n"
        )


def _answer(cell: Cell) -> str:
    reason = f"<br>{_quoted(cell.reason)}" if cell.reason else ""
    return f"{ICONS.get(cell.status, '')} {_quoted(cell.answer or '(no answer)')}{reason}"


def _quoted(text: str) -> str:
    """On one line and in `code`, a model's words can make no markup, link or mention."""
    return f"<code>{html.escape(one_line(excerpt(text, ANSWER_CHARACTERS), ANSWER_CHARACTERS))}</code>"
