"""Words pydantic's errors for the author of a task file."""

from collections.abc import Iterable
from typing import Any

from pydantic import BaseModel, ValidationError

from harness.checks.expect import KINDS
from harness.checks.schemas import SchemaError
from harness.errors import unknown
from harness.suite.loaders.task_file.cases import (
    STEPS,
    EnvironmentFields,
    PromptTurn,
    ServiceFields,
    SignInFields,
    SuitePath,
    WrongPathFields,
)
from harness.suite.loaders.task_file.chat_fields import FunctionFields, HistoryMessage, ReturnFields
from harness.suite.loaders.task_file.document import FieldError, Location
from harness.suite.loaders.task_file.template import within_expectations
from harness.text import one_line

_NESTED: dict[str | int, type[BaseModel]] = {
    "prompt": PromptTurn,
    "system": SuitePath,
    "user": SuitePath,
    "user_guidelines": SuitePath,
    "history": HistoryMessage,
    "functions": FunctionFields,
    "files": SuitePath,
    "sign_in": SignInFields,
    "environment": EnvironmentFields,
    "services": ServiceFields,
    "wrong_paths": WrongPathFields,
}
_TAGGED: dict[str, type[BaseModel]] = {**KINDS, **STEPS, "path": SuitePath, "list": ReturnFields}
# What people call these fields in other tools, or in a Python task.
_OTHER_NAMES = {"turns": "prompt", "input": "prompt", "assert": "expect", "tests": "cases", "name": "id"}
_OTHER_NAMES |= {"args": "with", "arguments": "with", "regex": "matches", "not_contains": "lacks", "answer": "say"}
_OTHER_NAMES |= {"icontains": "contains", "is_json": "json", "latency": "max_seconds", "cost": "max_usd"}
_OTHER_NAMES |= {
    "response_format": "response_schema",
    "messages": "history",
    "attachments": "attach",
    "images": "attach",
    "healthcheck": "health_check",
    "environment": "env",
    "build": "path",
}
_MODEL_LISTS = ("model", "models", "providers", "variants")
_MODEL_SETTINGS = (*_MODEL_LISTS, "temperature", "effort", "max_tokens", "max_output_tokens")
_WANTED = {
    "string_type": "must be text. Put it in quotes",
    "string_pattern_mismatch": "is empty. Give it a value",
    "list_type": "must be a list",
    "too_short": "is empty. Give it a value",
    "dict_type": "must be a mapping, such as {name: value}",
    "model_type": "must be a mapping, such as {name: value}",
    "missing": "is missing. Add it",
}


def field_error(error: ValidationError, model: type[BaseModel]) -> FieldError:
    """Return a validation's most telling error. A misspelt field comes before the one that it leaves missing."""
    problems = error.errors()
    problem = next((one for one in problems if one["type"] == "extra_forbidden"), problems[0])
    tags = [step.strip("<>") for step in problem["loc"] if isinstance(step, str) and step.startswith("<")]
    location = [step for step in problem["loc"] if not (isinstance(step, str) and step.startswith("<"))]
    if problem["type"] == "extra_forbidden":
        tagged = _TAGGED.get(tags[-1]) if tags else None
        owner = model if len(location) == 1 else tagged or _NESTED[location[0]]
        return FieldError(location, _unknown_field(location, owner))
    if problem["type"] == "union_tag_not_found":
        return _unknown_kind(location, problem["input"])
    name = next(step for step in reversed(location) if isinstance(step, str))
    if problem["type"] == "list_type" and problem["input"] == "":
        return FieldError(location, f"`{name}` {_WANTED['too_short']}.")
    if problem["type"] in _WANTED:
        return FieldError(location, f"`{name}` {_WANTED[problem['type']]}.")
    said = problem["msg"].removeprefix("Value error, ").replace("Input should", "it should")
    if isinstance(cause := problem.get("ctx", {}).get("error"), SchemaError):
        location += cause.location
    return FieldError(
        location, f"{one_line(said)}." if said.startswith("`") else f"`{name}` is wrong: {one_line(said)}."
    )


def _unknown_field(location: Location, owner: type[BaseModel]) -> str:
    name = str(location[-1])
    if name in KINDS and len(location) == 1:
        return f"`{name}` is an expectation. Put it in the list under `expect`."
    if name == "attach" and len(location) == 1:
        return "`attach` belongs to a turn. Write `prompt: {text: TEXT, attach: [PATH]}`."
    if name in _MODEL_SETTINGS and len(location) == 1:
        return f"`{name}` is not a field of a task. Models, their settings and variants go in the suite's models.py."
    if name in KINDS and owner is PromptTurn:
        return f"`{name}` is an expectation. Put it in a list under this turn's `expect`."
    if (owner in KINDS.values() and name in KINDS) or (owner in STEPS.values() and name in STEPS):
        return f"`{name}` must be an item of its own. Start its line with a dash."
    return _unknown("field", name, [field.alias or own for own, field in owner.model_fields.items()])


def _unknown_kind(location: Location, written: Any) -> FieldError:
    noun, kinds = ("step", list(STEPS)) if within_expectations(location) is None else ("expectation", list(KINDS))
    names = (
        [name for name in written if name not in ("with", "times", "matching", "name")]
        if isinstance(written, dict)
        else []
    )
    if not names:
        return FieldError(location, f"Each {noun} starts with one of these and a colon: {', '.join(kinds)}.")
    return FieldError([*location, names[0]], _unknown(noun, names[0], kinds))


def _unknown(noun: str, name: str, known: Iterable[str]) -> str:
    name, choices = one_line(name, 60), list(known)
    usual = _OTHER_NAMES.get(name.replace("-", "_"))
    if usual in choices:
        return f"Unknown {noun} {name!r}. Did you mean {usual!r}?"
    return str(unknown(noun, name, choices))
