"""Adds up some trials for a report: one alone, those of one model and task, or all of one model's."""

from collections.abc import Container
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from harness.analysis.formatting import duration, percent, percent_within, plural, usd_total
from harness.analysis.rates import pass_interval
from harness.analysis.regressions.history import by_pair
from harness.analysis.stats import Tally, interval, pass_hat_k
from harness.contract.results import Cell


class UsageTotals(NamedTuple):
    steps: str = "-"
    tokens: str = "-"
    cost: str = "-"
    time: str = "-"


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
        """Return one status for them all, which is `mixed` if some passed and some missed."""
        if self.tally.passed:
            return "mixed" if self.tally.missed else "pass"
        if self.tally.missed:
            return "fail"
        if self.started:
            return "error"
        return "skipped" if self.cells else "-"

    @property
    def result(self) -> str:
        """Write the status, with a count if there are several trials: "mixed 3/5"."""
        if len(self.cells) > 1 and self.tally.measured:
            return f"{self.status} {self.tally.passed}/{self.tally.measured}"
        return self.status

    @property
    def score(self) -> str:
        return str(self.tally) if self.tally.measured else "-"

    @property
    def rate(self) -> str:
        """Write the pass rate with a 95% interval that counts each task's trials as one cluster."""
        return percent_within(self.tally.rate, pass_interval(self.cells)) if self.tally.measured else "-"

    @property
    def score_and_rate(self) -> str:
        return f"{self.score}, {self.rate}" if self.tally.measured else "-"

    @property
    def rate_on_one_task(self) -> str:
        """Write the pass rate of one task's trials, with a 95% interval that speaks only of that task."""
        return percent_within(self.tally.rate, interval(self.tally)) if self.tally.measured else "-"

    def pass_hat(self, k: int) -> str:
        """Write the share of tasks whose k trials all pass, and how many tasks it covers if errors left some out."""
        tasks = [Tally.of(trials) for trials in by_pair(self.cells).values()]
        share = percent(pass_hat_k(tasks, k))
        complete = sum(task.measured >= k for task in tasks)
        return f"{share} of {plural(complete, 'task')}" if 0 < complete < len(tasks) else share

    def mean_reward(self, tasks: Container[str]) -> str:
        """Write the mean reward of the measured cells of some tasks. A miss that was never graded counts as 0."""
        rewards = [cell.reward or 0 for cell in self.cells if cell.measured and cell.task in tasks]
        return f"{sum(reward / len(rewards) for reward in rewards):.2f}" if rewards else "-"

    @property
    def unmeasured(self) -> str:
        """Write how many cells gave no result: "1 error, 2 skipped"."""
        errors, skipped = len(self.started) - self.tally.measured, len(self.cells) - len(self.started)
        parts = []
        if errors:
            parts.append(plural(errors, "error"))
        if skipped:
            parts.append(f"{skipped:,} skipped")
        return ", ".join(parts)

    @property
    def usage(self) -> UsageTotals:
        if not self.started:
            return UsageTotals()
        costs = [cell.cost_usd for cell in self.started]
        estimated = any(cell.cost_estimated for cell in self.started)
        return UsageTotals(
            steps=f"{sum(cell.steps for cell in self.started):,}",
            tokens=f"{sum(cell.tokens.input + cell.tokens.output for cell in self.started):,}",
            cost=usd_total(sum(cost or 0 for cost in costs), some_unknown=None in costs, estimated=estimated),
            time=duration(sum(cell.seconds for cell in self.started)),
        )

    @cached_property
    def figures(self) -> str:
        if not self.started:
            return ""
        steps, tokens, cost, time = self.usage
        if cost == "unknown":
            cost = "cost unknown"
        usage = f"{steps} {'step' if steps == '1' else 'steps'}, {tokens} tokens, {cost}, {time}"
        if reused := sum(cell.reused for cell in self.started):
            usage += ", reused" if reused == len(self.started) else f", {reused:,} reused"
        elif any(cell.reused_replies for cell in self.started):
            usage += ", partly reused"
        if any(cell.shared_verifier and cell.status == "pass" for cell in self.cells):
            usage += ", shared verifier"
        rewarded = {cell.task for cell in self.cells if cell.reward is not None}
        return f"reward {self.mean_reward(rewarded)}, {usage}" if rewarded else usage
