"""Validates the files from a cell's volume into the record that a check reads."""

from collections.abc import Mapping
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from harness.contract.events import EVENTS, RECEIVED, STATE, Event, Received, State
from harness.contract.record import Record
from harness.contract.spec import Script
from harness.contract.untrusted import MAX_VALUES, parse_untrusted, too_many_values
from harness.store.files import first_problem, whole_lines
from harness.text import one_line

MAX_LINES = 20_000
M = TypeVar("M", bound=BaseModel)


def read_record(script: Script, files: Mapping[str, bytes]) -> tuple[Record, dict[str, str]]:
    """The record, as far as each file is sound, and by file what is wrong with the rest."""
    problems: dict[str, str] = {}

    def entries(name: str, model: type[M], data: bytes) -> list[M]:
        if data.count(b"\n") > MAX_LINES or too_many_values(data):
            problems[name] = f"it has more than {MAX_LINES:,} lines or {MAX_VALUES:,} values"
            return []
        sound: list[M] = []
        try:
            for line in whole_lines(data):
                sound.append(model.model_validate(parse_untrusted(line)))
        except ValueError as error:
            problem = first_problem(error) if isinstance(error, ValidationError) else one_line(str(error))
            problems[name] = f"line {len(sound) + 1}: {problem}"
        return sound

    record = Record(
        script=script,
        events=entries(EVENTS, Event, files.get(EVENTS, b"")),
        received=entries(RECEIVED, Received, files.get(RECEIVED, b"")),
        state=next(iter(entries(STATE, State, files.get(STATE, b"") + b"\n")), State()),
    )
    return record, problems
