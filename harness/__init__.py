"""conch-evals: the names that a suite is written with."""

from harness.contract.record import Record
from harness.contract.spec import SITE, Say, Script, SignIn
from harness.suite.answers import expect_code, expect_number
from harness.suite.blocks import Answer
from harness.suite.experiment import Experiment, Rate
from harness.suite.model import Model, Price
from harness.suite.solving import Chat
from harness.suite.task import Miss, PartnerMiss, Task, expect_equal

__all__ = [
    "SITE",
    "Answer",
    "Chat",
    "Experiment",
    "Miss",
    "Model",
    "PartnerMiss",
    "Price",
    "Rate",
    "Record",
    "Say",
    "Script",
    "SignIn",
    "Task",
    "expect_code",
    "expect_equal",
    "expect_number",
]
