"""`report.md`, sized for a CI job's summary."""

import re
from collections.abc import Iterable, Iterator

from harness.analysis.formatting import HEADINGS
from harness.report.summary import Summary, command
from harness.store.layout import Output
from harness.text import one_line

# A job summary holds 1 MiB. Each section has its own share, so that a long one never crowds out the next.
BIG_SECTION_BYTES = 300_000  # the matrix, and the misses
SECTION_BYTES = 25_000  # each of the other sixteen
ICONS = {"pass": "✅", "fail": "❌", "mixed": "🟡", "error": "⚠️"}


def plain(text: str) -> str:
    """Escapes what Markdown could read as markup, a link, an emoji or a formula."""
    return re.sub(r"[\\`*_\[\]<>|&~#$@]|:(?=\S)|(?<=www)\.|^[-+]", r"\\\g<0>", one_line(text, 600), flags=re.I)


def code(text: str) -> str:
    """A code span, in which even an address is not made a link. A model's words go in one."""
    line = one_line(text, 2000) or "no reason was recorded"
    fence = "`" * (max(map(len, re.findall("`+", line)), default=0) + 1)
    return f"{fence} {line} {fence}" if len(fence) > 1 else f"`{line}`"


def render_markdown(summary: Summary, output: Output) -> str:
    review = summary.review
    blocks = [
        f"# {ICONS[summary.tone]} {plain(summary.verdict)}",
        " ".join(map(plain, summary.lead)),
        _section("Failed gates", [f"- {code(summary.gate_line(gate))}" for gate in summary.failed_gates]),
    ]
    comparison = {
        kind: _section(
            HEADINGS[kind],
            [f"- **{plain(summary.label(one.model))}** on {plain(one.task)}: {plain(one.detail)}" for one in found],
        )
        for kind, found in summary.findings.items()
    }
    misses = [
        f"- **{plain(summary.label(cell.model))}** on {plain(cell.task)}, trial {cell.trial}, {cell.status}: "
        f"{code(cell.reason)}\\\n  {code(command('repro', cell, summary.run, output))}"
        for cell in summary.misses
    ]
    gates = [f"- {gate.state}: {code(summary.gate_line(gate))}" for gate in summary.other_gates]
    blocks += [
        comparison.pop("regression", ""),
        _section("Warnings", [f"- {plain(warning)}" for warning in review.warnings]),
        _section("Rates", _table([map(plain, row) for row in rates]) if (rates := summary.rates_table) else []),
        _section("Against the earlier run", [f"- {plain(line)}" for line in summary.shift_lines]),
        _section("Totals", _table([map(plain, row) for row in summary.totals_table]) if summary.columns else []),
        _section(f"{summary.noun}s", _table(_matrix(summary)) if summary.columns else [], BIG_SECTION_BYTES),
        _section("Misses and errors", misses, BIG_SECTION_BYTES),
        _section("Skipped", [f"- **{plain(what)}**: {code(why)}" for what, why in summary.skipped]),
        *comparison.values(),
        _section("Notes", [f"- {plain(note)}" for note in review.notes]),
        _section("Gates", gates),
        plain(summary.facts),
    ]
    return "\n\n".join(filter(None, blocks)) + "\n"


def _section(heading: str, lines: list[str], room: int = SECTION_BYTES) -> str:
    if not lines:
        return ""
    kept = [f"## {heading}", ""]
    for index, line in enumerate(lines):
        room -= len(line.encode()) + 1
        if room < 0:
            kept.append(f"\n*{len(lines) - index:,} more are left out for size. The run file has them all.*")
            break
        kept.append(line)
    return "\n".join(kept)


def _table(rows: Iterable[Iterable[str]]) -> list[str]:
    head, *body = map(list, rows)
    return [f"| {' | '.join(row)} |" for row in (head, ["---"] * len(head), *body)]


def _matrix(summary: Summary) -> Iterator[list[str]]:
    yield [summary.noun, *(plain(summary.label(name)) for name in summary.columns)]
    for task in summary.tasks:
        row = [plain(task)]
        for name in summary.columns:
            square = summary.square(name, task)
            figures = f"<br><sub>{plain(square.figures)}</sub>" if square.started else ""
            row.append(f"{ICONS.get(square.status, '')} {square.result}{figures}".strip())
        yield row
