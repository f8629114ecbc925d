"""Keeps many records in little memory, by having them share their equal parts."""

from functools import cache
from typing import Any, TypeVar, cast

from pydantic import BaseModel

from harness.contract.results import CheckResult, Label, Score
from harness.contract.review import HistoryEntry

M = TypeVar("M", bound=BaseModel)

_SHARED = (CheckResult, HistoryEntry, Label, Score)  # these take few values, and nothing changes one in place


class Compactor:
    """Copies records so that they share their equal parts, which leaves a cell at well under half its size."""

    def __init__(self) -> None:
        self._texts: dict[str, str] = {}
        self._records: dict[tuple[type, str], BaseModel] = {}

    def compact(self, record: M) -> M:
        return _construct(type(record), {name: self._value(value) for name, value in vars(record).items()})

    def shared(self, record: M) -> M:
        """Return the first record that was equal to this one. Neither may be changed afterwards."""
        return cast(M, self._records.setdefault((type(record), record.model_dump_json()), record))

    def _value(self, value: Any) -> Any:
        kind = type(value)
        if value is None or kind in (bool, int, float):  # most values, for which the last test is slow
            return value
        if kind is str:
            return self._texts.setdefault(value, value)
        if kind is list:
            return [self._value(item) for item in value]
        if kind is dict:
            return {self._value(key): self._value(item) for key, item in value.items()}
        if kind in _SHARED:
            return self.shared(value)
        return self.compact(value) if isinstance(value, BaseModel) else value


def lean(record: M) -> M:
    """Return a smaller copy of a record whose parts are already shared."""
    return _construct(type(record), vars(record))


def _construct(model: type[M], values: dict[str, Any]) -> M:
    # Left to itself, each record keeps its own set of the fields that were given, which outweighs their values.
    return model.model_construct(_field_names(model), **values)


@cache
def _field_names(model: type[BaseModel]) -> set[str]:
    return set(model.model_fields)
