"""Shows the audit's findings in a terminal."""

from collections.abc import Sequence

from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from harness.audit.probe import ProbeResult

_COLOURS = {"green": "green", "red": "red", "not tried": "yellow"}


def print_table(findings: Sequence[ProbeResult], console: Console) -> None:
    """Print one row for each probe, and then name those that are not green."""
    columns = Column(no_wrap=True), Column("Probe", no_wrap=True), Column("Claim"), Column("Seen", overflow="fold")
    table = Table(*columns, box=None, pad_edge=False)
    for finding in findings:
        state = Text(finding.state, style=_COLOURS[finding.state])
        table.add_row(state, finding.probe, Text(finding.claim), Text(finding.seen))
    console.print(table, soft_wrap=False)
    names = {state: [finding.probe for finding in findings if finding.state == state] for state in _COLOURS}
    green = len(names.pop("green"))
    others = [f"{state.capitalize()}: {', '.join(probes)}." for state, probes in names.items() if probes]
    count = f"{green} of {len(findings)}" if others else f"All {green}"
    console.print(f"\n{count} probes are green.", *others)
