"""Defines the expectations of a cell's time and cost. A figure that is not known gives no verdict."""

from pydantic import Field

from harness.checks.check import NotMeasured
from harness.checks.expect.expectation import Amount, Expectation
from harness.contract.record import Record
from harness.contract.results import CheckResult

NO_TIME = "Run it again: `max_seconds` needs the model's time, which this record lacks."


class MaxSeconds(Expectation):
    kind = "max_seconds"
    syntax = "number"
    of_whole_cell = True
    max_seconds: Amount = Field(description="The most seconds that the tested model may take at its provider.")

    def check(self, record: Record) -> CheckResult:
        if record.model_seconds is None:
            raise NotMeasured(NO_TIME)
        if record.model_seconds > self.max_seconds:
            return self.missed(f"Wanted at most {self.max_seconds:g} s of the model's, got {record.model_seconds:g} s.")
        return self.passed()

    def only_forbids(self) -> bool:
        return True


class MaxUsd(Expectation):
    kind = "max_usd"
    syntax = "number"
    of_whole_cell = True
    max_usd: Amount = Field(description="The most dollars that the cell may cost.")

    def check(self, record: Record) -> CheckResult:
        if record.cost_usd is None:
            raise NotMeasured("`max_usd` needs the cost, which is not known. Give the row a `price`, and run it again.")
        if record.cost_usd > self.max_usd:
            return self.missed(f"Wanted a cost of at most {_usd(self.max_usd)}, got {_usd(record.cost_usd)}.")
        return self.passed()

    def only_forbids(self) -> bool:
        return True


def _usd(amount: float) -> str:
    return f"${amount:.10f}".rstrip("0").rstrip(".")
