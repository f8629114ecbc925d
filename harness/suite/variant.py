"""Defines `Variant`: one change whose effect is measured beside the plain row."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field, replace

from harness.contract.outcomes import Fault
from harness.contract.spec import Script
from harness.suite.digests import digest_of
from harness.suite.model import EFFORT_LEVELS, Model, Temperature
from harness.suite.placeholders import FILE_URL, KEEP_BRACES, cell, cell_text, join, split
from harness.suite.task import TASK_ID
from harness.suite.validation import require_types

BASE = "base"  # what `--variants` calls the plain row


@dataclass(frozen=True)
class Variant:
    """Changes the prompt, the tools or the settings. Each row also runs with it, as the column `ROW+NAME`."""

    name: str
    _: KW_ONLY
    system: str | None = None  # the whole system prompt, in place of the task's
    descriptions: Mapping[str, str] = field(default_factory=dict, hash=False)  # by tool
    apps: Mapping[str, str] = field(default_factory=dict, hash=False)  # by server, the one to start in its place
    temperature: Temperature | None = None
    effort: str | None = None

    def __post_init__(self) -> None:
        require_types(self)
        if not TASK_ID.fullmatch(self.name.lower()):
            raise ValueError(f"the variant's name {self.name!r} must be letters, digits, - and _")
        if self.name.lower() == BASE:
            raise ValueError(f"{BASE!r} is the name of the plain row; give this variant another")
        if self.effort is not None and self.effort.strip().lower() not in EFFORT_LEVELS:
            raise ValueError(f"{self.name!r} has the effort {self.effort!r}; choose from {', '.join(EFFORT_LEVELS)}")
        if match := FILE_URL.fullmatch(self.system or ""):
            raise ValueError(f"{self.name!r} would send that name itself; write Path({match['path']!r}).read_text()")

    @property
    def digest(self) -> str:
        return digest_of(repr(self))

    def change_row(self, row: Model) -> Model:
        temperature = row.temperature if self.temperature is None else self.temperature
        return replace(row, temperature=temperature, effort=self.effort or row.effort)

    def change_script(self, script: Script) -> Script:
        """Return the script with this variant's prompt and servers. Raises `Fault` if it lacks a column."""
        system = script.system
        if self.system is not None:
            pieces, columns = split(self.system)
            try:
                system = join(pieces, [cell_text(cell(script.expected, column)) for column in columns])
            except KeyError as error:
                problem = f"The variant {self.name} has {{{{ {error.args[0]} }}}}, but this task has no such column."
                raise Fault("task-crash", f"{problem} Add it, or leave the task out. {KEEP_BRACES}") from None
        apps = [self.apps.get(name, name) for name in script.apps]
        return script.model_copy(update={"system": system, "apps": apps})
