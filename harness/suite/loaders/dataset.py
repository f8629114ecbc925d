"""Reads an experiment's items from a file or from Langfuse. No message quotes an item, since it may be private."""

import json
import logging
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from harness.contract.results import Source
from harness.contract.spec import ChatSetup, Edit, Message, Mode, Say, Script, SearchResult
from harness.errors import UsageError
from harness.langfuse_client import NO_KEYS, connected, has_keys
from harness.store.files import read_text
from harness.suite.experiment import Experiment
from harness.suite.guest import guarded, where_it_broke
from harness.suite.task import TASK_ID

SUFFIXES = (".json", ".jsonl", ".ndjson")
MAX_BYTES = 32 << 20
MAX_ITEM_BYTES = 1 << 20
_VALUE_START = re.compile(r"[^ \t\n\r]")  # anything but JSON's own white space
_LABELS = ("id", "kind", "mode", "role")  # whose case and surrounding spaces mean nothing

log = logging.getLogger(__name__)


class Item(BaseModel):
    model_config = ConfigDict(extra="forbid", str_max_length=MAX_ITEM_BYTES)

    id: str = Field(pattern=f"^{TASK_ID.pattern}$")
    kind: str
    query: str = Field(pattern=r"\S")
    mode: Mode | None = Field(default=None, description="In place of the run's.")
    results: list[SearchResult] = []
    history: list[Message] = []
    note: str = Field(default="", description="For the dataset's readers.")
    skip: bool = False

    def script(self, mode: Mode) -> Script:
        scene = ChatSetup(mode=self.mode or mode, results=self.results, history=self.history)
        return Script(turns=[Say(text=self.query)], scene=scene, expected={"kind": self.kind})


_FIELDS = {name for model in (Item, SearchResult, Message, Edit) for name in model.model_fields}
_PATTERNS = {
    "id": "must be up to 64 letters, digits, - and _",
    "url": "must start with http:// or https://, and have no space",
}


@dataclass(frozen=True)
class DatasetEntry:
    item: Item
    source: Source
    place: str


def read_dataset(path: Path, experiment: Experiment, source: Source) -> list[DatasetEntry]:
    """Read a file's items. Raises `UsageError` at the first bad one."""
    return [entry_of(value, experiment, source, f"{path}, {place}") for place, value in _values(path)]


def entry_of(value: Any, experiment: Experiment, source: Source, place: str) -> DatasetEntry:
    """Validate one item. Raises `UsageError` if it does not suit the experiment."""
    if not isinstance(value, dict):
        raise UsageError(f"{place}, is not an item. Write an object with an id, a kind and a query.")
    fields = _tidied(value)
    if isinstance(name := fields.get("id"), str) and TASK_ID.fullmatch(name):
        place += f" (id {name})"
    try:
        item = Item.model_validate(fields)
    except ValidationError as error:
        raise UsageError(f"{place}: {_problem(error)}. Correct or remove that item.") from None

    def explain(error: BaseException) -> str:
        broke = where_it_broke(error, experiment.flaw, private=source != "synthetic")
        return f"{place}: the experiment's `flaw` raised an error at {broke}. Correct either."

    with guarded(explain):
        flaw = None if item.skip else _flaw(item, experiment)
    if flaw:
        raise UsageError(f'{place}: {flaw}. Correct that item, or give it "skip": true.')
    return DatasetEntry(item, source, place)


def _flaw(item: Item, experiment: Experiment) -> str | None:
    if item.kind not in experiment.kinds:
        return f"its kind must be {' or '.join(experiment.kinds)}"
    if len(item.model_dump_json().encode()) > MAX_ITEM_BYTES:
        return f"it is over {MAX_ITEM_BYTES >> 20} MiB"
    roles = [message.role for message in item.history]
    if roles != ["user", "assistant"] * (len(roles) // 2):
        return "its history must be pairs of a user's message and the assistant's"
    if any(message.edits for message in item.history[::2]):
        return "only the assistant's messages can have edits"
    return experiment.flaw(item.script("adaptive")) if experiment.flaw else None


def _values(path: Path) -> Iterator[tuple[str, Any]]:
    """Yield each item with its place. The file is a list, an object with `items`, or objects one after another."""
    text, at, line, decoder = _text(path), 0, 1, json.JSONDecoder()
    while found := _VALUE_START.search(text, at):
        start = found.start()
        line += text.count("\n", at, start)
        try:
            value, at = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            since = f", in the value that starts on line {line}" * (error.lineno != line)
            problem = error.msg.removesuffix(" at")
            raise UsageError(f"{path}, line {error.lineno}, is not JSON{since}: {problem}. Correct it.") from None
        except (RecursionError, ValueError):
            raise UsageError(f"{path}, line {line}, is nested too deeply or has too long a number. Fix it.") from None
        listed = value.get("items", value) if isinstance(value, dict) else value
        if isinstance(listed, list):
            yield from ((f"item {number}", one) for number, one in enumerate(listed, 1))
        else:
            yield f"line {line}", value
        line += text.count("\n", start, at)


def _text(path: Path) -> str:
    if path.is_file() and path.stat().st_size > MAX_BYTES:
        raise UsageError(f"{path} is over {MAX_BYTES >> 20} MiB. Split it.")
    return read_text(path, "a dataset")


def _tidied(value: Any, depth: int = 0) -> Any:
    """Accept what people type: any case in names and labels, a number for an id, `null` for an unused field."""
    if isinstance(value, str):  # half of an emoji, as a cut export leaves it, cannot be stored
        return value.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    if depth > 4:  # deeper than any field
        return value
    if isinstance(value, list):
        return [_tidied(inner, depth + 1) for inner in value]
    if not isinstance(value, dict):
        return value
    fields = {name.strip().lower(): _tidied(inner, depth + 1) for name, inner in value.items() if inner is not None}
    labels = {name: str(fields[name]).strip().lower() for name in _LABELS if type(fields.get(name)) in (str, int)}
    url = {"url": fields["url"].strip()} if isinstance(fields.get("url"), str) else {}
    return fields | labels | url


def _problem(error: ValidationError) -> str:
    problem = error.errors(include_input=False)[0]
    # A field's name is the item's text too, unless it is one of ours.
    path = [str(part + 1 if isinstance(part, int) else part) for part in problem["loc"] if _is_ours(part)]
    if problem["type"] == "extra_forbidden":
        known = f" (an item has {', '.join(Item.model_fields)})" * (not path)
        return f"{' '.join(path) or 'it'} has a field that is not in the format{known}"
    if problem["type"] == "string_pattern_mismatch":
        return f"{' '.join(path)} {_PATTERNS.get(path[-1], 'is empty')}"
    return f"{' '.join(path) or 'it'}: {problem['msg']}"


def _is_ours(part: str | int) -> bool:
    return isinstance(part, int) or part in _FIELDS


def managed_items(name: str, experiment: Experiment, variables: Mapping[str, str]) -> list[DatasetEntry]:
    """Read the dataset's active items. A bad one is named and left out, since the checkout cannot mend it."""
    if not has_keys(variables):
        log.info(f"{NO_KEYS}, so the dataset {name} is left out.")
        return []
    with connected(variables, f"read the dataset {name}") as client:
        items = client.get_dataset(name).items
    entries = []
    for item in sorted((item for item in items if item.status == "ACTIVE"), key=lambda item: item.id):
        fields = item.input if isinstance(item.input, dict) else {"query": item.input}
        label = item.expected_output if isinstance(item.expected_output, dict) else {"kind": item.expected_output}
        value = {"id": item.id, "kind": label.get("kind")} | fields
        try:
            entries.append(entry_of(value, experiment, "langfuse", f"Langfuse's {name}, item {item.id}"))
        except UsageError as error:
            log.info(f"Left out: {error}")
    log.info(f"Private items from Langfuse's {name}: {len(entries)}")
    return entries
