"""Defines the expectation that calls a suite's own function."""

import re
from collections.abc import Callable
from typing import Self

from pydantic import Field, PrivateAttr, ValidationInfo, field_validator, model_validator

from harness.checks.check import Miss
from harness.checks.expect.expectation import Expectation, Words, suite_files
from harness.contract.record import Record
from harness.contract.results import CheckResult
from harness.text import one_line


class Python(Expectation):
    kind = "python"
    python: Words = Field(description="A function of a Record in tasks/ that raises no Miss, as in _checks.py:NAME.")
    _function: Callable[[Record], object] = PrivateAttr()

    @field_validator("python")
    @classmethod
    def _is_found(cls, written: str, info: ValidationInfo) -> str:
        match = re.fullmatch(r"(?:\./)?(?:tasks/)?([\w.-]+\.py) ?: ?(\w+)", written.strip())
        if not match:
            raise ValueError("it must name a file in tasks/ and a function, such as _checks.py:is_polite")
        suite_files(info).function(match[1], match[2])
        return f"{match[1]}:{match[2]}"

    @model_validator(mode="after")
    def _keep_function(self, info: ValidationInfo) -> Self:
        self._function = suite_files(info).function(*self.python.split(":"))
        return self

    def check(self, record: Record) -> CheckResult:
        try:
            returned = self._function(record.model_copy(deep=True))  # so that it cannot change what the others read
        except Miss as miss:
            return self.missed(one_line(str(miss), 600))
        if returned is False:
            return self.missed(f"{self.python} returned False.")
        if returned is not None and returned is not True:  # a score or a reason would otherwise always pass
            raise TypeError(f"{self.python} returned {one_line(repr(returned), 60)}; it must raise Miss.")
        return self.passed()
