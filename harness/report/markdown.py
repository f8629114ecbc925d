"""Renders `report.md`, sized for a CI job's summary."""

import re
from collections.abc import Iterable, Iterator

from harness.report.ranking import RankingSection
from harness.report.summary import FINDING_HEADINGS, Summary, Table, cell_command
from harness.store.layout import Output
from harness.text import one_line

# A job summary holds 1 MiB. Each section has its own share, so that a long one never crowds out the next.
BIG_SECTION_BYTES = 200_000  # the matrix, the misses and the variants
SECTION_BYTES = 22_000  # each of the other twenty
MAX_FLIPPED = 50  # of one comparison
MAX_MISS_GROUPS = 10
ICONS = {"pass": "✅", "fail": "❌", "mixed": "🟡", "error": "⚠️"}


def plain(text: str) -> str:
    """Escape what Markdown could read as markup, a link, an emoji or a formula."""
    return re.sub(r"[\\`*_\[\]<>|&~#$@]|:(?=\S)|(?<=www)\.|^[-+]", r"\\\g<0>", one_line(text, 600), flags=re.I)


def code(text: str) -> str:
    """Put text in a code span, where even an address is not made a link. A model's words go in one."""
    line = one_line(text, 2000) or "no reason was recorded"
    fence = "`" * (max(map(len, re.findall("`+", line)), default=0) + 1)
    return f"{fence} {line} {fence}" if len(fence) > 1 else f"`{line}`"


def render_markdown(summary: Summary, output: Output) -> str:
    review = summary.review
    blocks = [
        f"# {ICONS[summary.tone]} {plain(summary.headline)}",
        " ".join(map(plain, summary.lead)),
        _section("Failed gates", [f"- {code(summary.gate_line(gate))}" for gate in summary.failed_gates]),
        _findings(summary, "regression"),
        _section("Warnings", _bullets(review.warnings)),
        _section("Variants", _variants(summary), BIG_SECTION_BYTES),
        _section("Rates", _plain_table(summary.rates_table)),
        _section("Against the earlier run", _bullets(summary.rate_change_lines)),
    ]
    if summary.columns:
        blocks += [
            _section("Totals", _plain_table(summary.totals_table)),
            _expectations(summary),
            _ranking(summary.ranking),
            _section("By tag", _plain_table(summary.tags_table)),
            _section(f"pass^{summary.run.trials} by tag", _plain_table(summary.tags_pass_hat_table)),
            _settled_tasks(summary.ranking),
            first_lines(f"{summary.noun}s", _matrix(summary), len(summary.tasks) + 2, BIG_SECTION_BYTES),
        ]
    blocks += [
        _section("Commonest misses", _miss_groups(summary)),
        first_lines("Misses and errors", _misses(summary, output), len(summary.misses), BIG_SECTION_BYTES),
        _section("Skipped", [f"- **{plain(what)}**: {code(why)}" for what, why in summary.skipped]),
        *(_findings(summary, kind) for kind in summary.findings if kind != "regression"),
        _section("Notes", _bullets(review.notes)),
        _section("Gates", [f"- {gate.state}: {code(summary.gate_line(gate))}" for gate in summary.other_gates]),
        plain(summary.facts),
    ]
    return "\n\n".join(block for block in blocks if block) + "\n"


def _findings(summary: Summary, kind: str) -> str:
    lines = [
        f"- **{plain(summary.label(finding.model))}** on {plain(finding.task)}: {plain(finding.detail)}"
        for finding in summary.findings.get(kind, [])
    ]
    return _section(FINDING_HEADINGS[kind], lines)


def _variants(summary: Summary) -> list[str]:
    lines = []
    for section in summary.variants:
        lines += ["", f"### {ICONS[section.tone]} {plain(section.title)}", "", *_plain_table(section.table)]
        if section.flipped:
            lines += ["", "Cases that flipped:", ""]
            lines += [f"- **{plain(case.task)}** {plain(scores)}" for case, scores in section.flipped[:MAX_FLIPPED]]
        if len(section.flipped) > MAX_FLIPPED:
            lines.append(f"- *{len(section.flipped) - MAX_FLIPPED:,} more are in the run file.*")
    return lines[1:]


def _expectations(summary: Summary) -> str:
    """Its sections have one share of the room between them."""
    sections = summary.expectations
    room = 3 * SECTION_BYTES // max(len(sections), 1)
    return "\n\n".join(
        _section(plain(one.title), [*_plain_table(one.rows), "", plain(one.note)], room).rstrip() for one in sections
    )


def _ranking(ranking: RankingSection | None) -> str:
    if ranking is None:
        return ""
    return _section("Ranking", [*_bullets(ranking.verdicts), "", plain(ranking.note), "", *_plain_table(ranking.table)])


def _settled_tasks(ranking: RankingSection | None) -> str:
    lines = []
    for title, tasks, left_out in ranking.settled if ranking else []:
        names = ", ".join(code(one_line(task, 100)) for task in tasks)
        lines.append(f"- **{title}**: {names}" + (f" and {left_out:,} more" if left_out else ""))
    return _section("Tasks that do not separate the models", lines)


def _miss_groups(summary: Summary) -> list[str]:
    return [
        f"- **{len(group.cells):,} {group.status}**: {code(group.title)} {plain(summary.counts_by_model(group.cells))}"
        for group in summary.miss_groups[:MAX_MISS_GROUPS]
        if len(group.cells) > 1
    ]


def _misses(summary: Summary, output: Output) -> Iterator[str]:
    return (
        f"- **{plain(summary.label(cell.model))}** on {plain(cell.task)}, trial {cell.trial}, {cell.status}: "
        f"{code(cell.reason)}\\\n  {code(cell_command('repro', cell, summary.run, output))}"
        for cell in summary.misses
    )


def _matrix(summary: Summary) -> Iterator[str]:
    yield from _table([[summary.noun, *(plain(summary.label(name)) for name in summary.columns)]])
    for task in summary.tasks:
        row = [plain(task)]
        for name in summary.columns:
            group = summary.group(name, task)
            figures = f"<br><sub>{plain(group.figures)}</sub>" if group.started else ""
            row.append(f"{ICONS.get(group.status, '')} {group.result}{figures}".strip())
        yield _table_line(row)


def _section(heading: str, lines: list[str], room: int = SECTION_BYTES) -> str:
    """Return a heading with as many of the lines as fit in `room` bytes, or nothing if there are no lines."""
    return first_lines(heading, lines, len(lines), room)


def first_lines(heading: str, lines: Iterable[str], count: int, room: int) -> str:
    if not count:
        return ""
    kept = [f"## {heading}", ""]
    for index, line in enumerate(lines):
        room -= len(line.encode()) + 1
        if room < 0:
            kept.append(f"\n*{count - index:,} more are left out for size. The run file has them all.*")
            break
        kept.append(line)
    return "\n".join(kept)


def _bullets(lines: list[str]) -> list[str]:
    return [f"- {plain(line)}" for line in lines]


def _plain_table(rows: Table) -> list[str]:
    return _table([list(map(plain, row)) for row in rows]) if rows else []


def _table(rows: Table) -> list[str]:
    head, *body = rows
    return [_table_line(row) for row in (head, ["---"] * len(head), *body)]


def _table_line(row: list[str]) -> str:
    return f"| {' | '.join(row)} |"
