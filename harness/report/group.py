"""Some trials, added up and worded: one alone, those of one model and task, or all of one model's."""

from dataclasses import dataclass
from functools import cached_property

from harness.analysis.formatting import duration, percent, percent_within, plural, usd_total
from harness.analysis.history import by_pair
from harness.analysis.stats import Tally, interval, pass_hat_k
from harness.contract.results import Cell


@dataclass
class Group:
    cells: list[Cell]

    @cached_property
    def tally(self) -> Tally:
        return Tally.of(self.cells)

    @cached_property
    def started(self) -> list[Cell]:
        return [cell for cell in self.cells if cell.status != "skipped"]

    @property
    def status(self) -> str:
        if self.tally.measured:
            return "mixed" if all(self.tally) else "pass" if self.tally.passed else "fail"
        return "error" if self.started else "skipped" if self.cells else "-"

    @property
    def result(self) -> str:
        repeated = len(self.cells) > 1 and self.tally.measured
        return f"{self.status} {self.tally.passed}/{self.tally.measured}" if repeated else self.status

    @property
    def score(self) -> str:
        return str(self.tally) if self.tally.measured else "-"

    @property
    def rate(self) -> str:
        return percent_within(self.tally.rate, interval(self.tally)) if self.tally.measured else "-"

    def pass_hat(self, k: int) -> str:
        return percent(pass_hat_k(map(Tally.of, by_pair(self.cells).values()), k))

    @property
    def lost(self) -> str:
        errors, skipped = len(self.started) - self.tally.measured, len(self.cells) - len(self.started)
        return ", ".join([plural(errors, "error")] * bool(errors) + [f"{skipped:,} skipped"] * bool(skipped))

    @property
    def usage(self) -> list[str]:
        """Steps, tokens, cost and time."""
        if not self.started:
            return ["-"] * 4
        costs = [cell.cost_usd for cell in self.started]
        return [
            f"{sum(cell.steps for cell in self.started):,}",
            f"{sum(cell.tokens.input + cell.tokens.output for cell in self.started):,}",
            usd_total(sum(cost or 0 for cost in costs), some_unknown=None in costs),
            duration(sum(cell.seconds for cell in self.started)),
        ]

    @cached_property
    def figures(self) -> str:
        if not self.started:
            return ""
        steps, tokens, cost, time = self.usage
        cost = "cost unknown" if cost == "unknown" else cost
        return f"{steps} {'step' if steps == '1' else 'steps'}, {tokens} tokens, {cost}, {time}"
