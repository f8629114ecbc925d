"""Shows the audit's findings in a terminal."""

from collections.abc import Sequence

from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from harness.audit.audit import ProbeResult


def print_table(findings: Sequence[ProbeResult], console: Console) -> None:
    """Print one row for each probe, and then name those that are red."""
    columns = Column(no_wrap=True), Column("Probe", no_wrap=True), Column("Claim"), Column("Seen", overflow="fold")
    table = Table(*columns, box=None, pad_edge=False)
    for finding in findings:
        colour = "green" if finding.green else "red"
        table.add_row(Text(colour, style=colour), finding.probe, Text(finding.claim), Text(finding.seen))
    console.print(table, soft_wrap=False)
    red = [finding.probe for finding in findings if not finding.green]
    console.print(f"\nRed: {', '.join(red)}." if red else f"\nAll {len(findings)} probes are green.")
