"""Defines what the judge is asked, and a line of `judgements.jsonl`: what it said."""

import hashlib
from typing import Literal

from pydantic import BaseModel, Field

from harness.contract.exchange import Charge
from harness.contract.outcomes import Outcome

JUDGEMENTS = "judgements.jsonl"
JUDGE_FOLDER = "judge"  # beside that file, with a folder for each time that the judge was asked

# The suite wrote the words of "assistant, earlier".
Speaker = Literal["system prompt", "user", "assistant", "assistant, earlier", "tool call", "tool result", "note"]


def rubric_key(rubric: str) -> str:
    """Return what stands for a rubric's text where that may be private. Its spacing makes no difference."""
    return hashlib.sha256(" ".join(rubric.split()).encode()).hexdigest()[:16]


class ChatMessage(BaseModel):
    speaker: Speaker
    text: str


class Question(BaseModel):
    """Asks whether a statement is true of a chat. Nothing in it names the model that answered."""

    rubric: str
    chat: list[ChatMessage]

    @classmethod
    def of_answer(cls, rubric: str, prompt: str, answer: str) -> "Question":
        chat = [ChatMessage(speaker="user", text=prompt), ChatMessage(speaker="assistant", text=answer)]
        return cls(rubric=rubric, chat=chat)

    @property
    def key(self) -> str:
        return hashlib.sha256(self.model_dump_json().encode()).hexdigest()[:32]


class Judgement(BaseModel):
    judge: str = Field(description="The digest of its `RoleInfo`.")
    question: Question
    passed: bool | None = Field(default=None, description="`null` if it gave no verdict.")
    reason: str = ""
    problem: Outcome | None = Field(default=None, description="Why it gave none.")
    charges: list[Charge] = Field(default=[], description="Empty if it was copied from an earlier cell.")


class CorrectedRate(BaseModel):
    """A column's pass rate, less the mistakes that a person's labels show its judge to make."""

    rate: float | None = Field(default=None, ge=0, le=1)
    interval: tuple[float, float] = (0, 1)
    labelled: int = Field(default=0, description="How many labelled answers it rests on.")
    problem: str = Field(default="", description="Why there is no rate.")
