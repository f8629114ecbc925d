"""Defines `Variant`: one change whose effect is measured beside the plain row."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field, replace
from pathlib import Path

from harness.contract.outcomes import Fault
from harness.contract.spec import Say, Script
from harness.errors import UsageError
from harness.grants.folders import require_own_file
from harness.store.files import read_text
from harness.suite.digests import digest_of
from harness.suite.files import locate
from harness.suite.model import EFFORT_LEVELS, Model, Temperature
from harness.suite.placeholders import FILE_URL, KEEP_BRACES, TEXT_FILE, cell, cell_text, join, split
from harness.suite.task import TASK_ID
from harness.suite.validation import require_types

BASE = "base"  # what `--variants` calls the plain row


@dataclass(frozen=True)
class Variant:
    """Changes the prompt, the tools or the settings. Each row also runs with it, as the column `ROW+NAME`."""

    name: str
    _: KW_ONLY
    # Each is text, or the path of a file in the suite.
    system: str | Path | None = None  # the whole system prompt, in place of the task's
    prompt: str | Path | None = field(default=None, repr=False)  # in place of the last turn's text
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
        for text in (self.system, self.prompt):
            if isinstance(text, str) and (match := FILE_URL.fullmatch(text) or TEXT_FILE.fullmatch(text)):
                raise ValueError(f"{self.name!r} would send that name itself; write Path({match['path']!r})")
        if isinstance(self.prompt, str) and not self.prompt.strip():
            raise ValueError(f"the prompt of {self.name!r} is empty; write one, or take it out")

    @property
    def digest(self) -> str:
        return digest_of(repr(self), *([str(self.prompt)] if self.prompt else []))

    def with_files_read(self, suite_folder: Path) -> "Variant":
        """Return the variant with each file's text in place of its path, so that its digest covers the text."""

        def text_of(value: str | Path | None) -> str | None:
            if not isinstance(value, Path):
                return value
            path = (
                value if value.is_absolute() else require_own_file(suite_folder, locate(value, suite_folder.resolve()))
            )
            return read_text(path, f"a prompt of the variant {self.name}")

        try:
            return replace(self, system=text_of(self.system), prompt=text_of(self.prompt))
        except ValueError as error:
            raise UsageError(f"A variant's file is wrong: {error}.") from None

    def change_row(self, row: Model) -> Model:
        temperature = row.temperature if self.temperature is None else self.temperature
        return replace(row, temperature=temperature, effort=self.effort or row.effort)

    def change_script(self, script: Script) -> Script:
        """Return the script with this variant's prompt and servers. Raises `Fault` if it lacks a column."""
        changed = script.model_copy(update={"apps": [self.apps.get(name, name) for name in script.apps]})
        if self.system is not None:
            changed.system = self._filled(self.system, script)
        if self.prompt is not None:
            *earlier, last = script.turns or [Say(text="")]  # it then opens a simulated user's chat
            changed.turns = [*earlier, last.model_copy(update={"text": self._filled(self.prompt, script)})]
        return changed

    def _filled(self, text: str | Path, script: Script) -> str:
        assert isinstance(text, str), "a suite reads its variants' files as it is loaded"
        pieces, columns = split(text)
        try:
            return join(pieces, [cell_text(cell(script.expected, column)) for column in columns])
        except KeyError as error:
            problem = f"The variant {self.name} has {{{{ {error.args[0]} }}}}, but this task has no such column."
            raise Fault("task-crash", f"{problem} Add it, or leave the task out. {KEEP_BRACES}") from None
