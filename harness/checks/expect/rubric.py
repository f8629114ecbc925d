"""A statement for the judge. A check only words the question, since asking takes a model."""

from pydantic import Field

from harness.checks.check import ForTheJudge
from harness.checks.expect.expectation import Expectation, Words
from harness.checks.judging import chat_of
from harness.contract.judgements import Question
from harness.contract.record import Record


class Rubric(Expectation):
    kind = "rubric"
    rubric: Words = Field(description="A statement that the judge must find true of the chat.")

    def for_the_judge(self, record: Record) -> ForTheJudge:
        return ForTheJudge(self.name or self.kind, Question(rubric=self.rubric.strip(), chat=chat_of(record)))
