"""Turns a task file into tasks, and names the file and line of any mistake in it."""

import gc
import json
import logging
import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from random import Random
from typing import Any

from pydantic import ValidationError

from harness.checks.check import Check
from harness.checks.expect.function import Python
from harness.contract.hosts import named_hosts
from harness.contract.outcomes import Fault
from harness.contract.tools import CONCH_TOOLS, declared_arguments, suggestion, unknown_argument
from harness.errors import UsageError, unknown
from harness.grants.folders import require_own_file
from harness.paths import BUNDLED
from harness.suite.apps.servers import read_servers
from harness.suite.attachments import media_type, require_limits
from harness.suite.digests import digest_of
from harness.suite.loaders.task_file.case_task import CaseTask
from harness.suite.loaders.task_file.cases import Case, SayStep, SuitePath, TaskFile, UserStep
from harness.suite.loaders.task_file.containers import environment_of, services_of
from harness.suite.loaders.task_file.document import (
    FieldError,
    LinedDict,
    LinedList,
    Location,
    line_of,
    read_document,
    read_limited,
)
from harness.suite.loaders.task_file.named_files import NamedFiles, is_file
from harness.suite.loaders.task_file.naming import with_names
from harness.suite.loaders.task_file.problems import field_error
from harness.suite.loaders.task_file.promptfoo import assertion_columns, with_assertions
from harness.suite.loaders.task_file.tables import MAX_CASES, read_table
from harness.suite.loaders.task_file.template import Template, without_a_table
from harness.suite.placeholders import FILE_URL, TEXT_FILE, Row, cell, cell_text
from harness.suite.task import TASK_ID, Origin, Task, WrongPath
from harness.text import one_line

log = logging.getLogger(__name__)

MAX_TOTAL_CHARACTERS = 256 << 20  # of all of a file's cases, once each has its defaults and its cells


@dataclass(slots=True)
class _Source:
    path: Path
    top: LinedDict
    files: NamedFiles
    fields: Callable[[], dict[str, Any]]
    start: str  # the file and line of the case, or of its row
    own: LinedDict | None = None  # an inline case's own fields
    row: Row | None = None
    numbered: bool = False  # its table has no `id` column
    left_out: Sequence[Location] = ()  # the expectations that a row's empty cells left out

    def case(self) -> Case:
        try:
            return Case.model_validate(self.fields(), context=self.files)
        except ValidationError as error:
            raise field_error(error, Case) from None

    def place(self, location: Location) -> str:
        """Return the file and line of a field, and of the row that it was filled from."""
        if self.own is not None and location and location[0] in self.own:
            return f"{self.path}:{line_of(self.own, location)}"
        if not location or location[0] not in self.top:
            return self.start
        location = list(location)
        for *within, index in self.left_out:  # each has moved those after it up by one
            depth = len(within)
            if location[:depth] == within and len(location) > depth and int(location[depth]) >= int(index):
                location[depth] = int(location[depth]) + 1
        written = f"{self.path}:{line_of(self.top, location)}"
        return written if self.own is not None else f"{written}, filled from {self.start}"


def load_task_file(path: Path, suite_folder: Path) -> list[Task]:
    """Return a task for each case of a YAML file. Raises `UsageError` at the first mistake."""
    was_collecting = gc.isenabled()
    gc.disable()  # a large file makes millions of objects and no garbage, and scanning them would double the time
    try:
        return _load(path, suite_folder)
    except UsageError:
        if _is_data_of_python_tasks(path):
            return []
        raise
    finally:
        if was_collecting:
            gc.enable()


def _is_data_of_python_tasks(path: Path) -> bool:
    """Say whether the file belongs to the Python tasks beside it, as it may in a suite from before task files."""
    programs = [program.read_bytes() for program in path.parent.glob("*.py")]
    if not programs or (path.is_file() and re.search(rb"\bpython: *\S+\.py ?:", path.read_bytes())):
        return False
    name = re.escape(os.fsencode(path.name))
    in_quotes = re.compile(rb"""(?m)^(?![ \t]*#).*(?:["']|["'}]\.?/|\btasks/)""" + name + rb"""["']""")
    if any(in_quotes.search(program) for program in programs):
        return True
    return path.is_file() and not re.search(rb"(?i)\b(?:cases|expect|assert)\W?:", path.read_bytes())


def _load(path: Path, suite_folder: Path) -> list[Task]:
    top = read_document(path)
    if not isinstance(top, LinedDict):
        raise UsageError(f"{path}:1: A task file is a mapping with `cases`. Start it with the line `cases:`.")
    read_cases = _table_cases if isinstance(top.get("cases"), str) else _inline_cases
    sources = read_cases(path, top, NamedFiles(suite_folder))
    checker = _CaseChecker(suite_folder)
    tasks: list[Task] = []
    starts: dict[str, str] = {}
    for source in sources:
        try:
            task = checker.task(source)
        except FieldError as error:
            raise UsageError(f"{source.place(error.location)}: {error}") from None
        if task.id in starts:
            problem = f"The id {task.id!r} is also at {starts[task.id]}. Rename one."
            raise UsageError(f"{source.place(['id'])}: {problem}")
        starts[task.id] = source.start
        tasks.append(task)
    return tasks


def _defaults(path: Path, top: LinedDict, files: NamedFiles) -> dict[str, Any]:
    """Check the top level, and return the fields that it gives each case."""
    cases = top.get("cases")
    # Values with placeholders are checked once they are filled.
    known = TaskFile.model_fields if isinstance(cases, str) else ()
    with _placed(path, top):
        try:
            TaskFile.model_validate(
                {name: top[name] for name in top if name not in known} | {"cases": []}, context=files
            )
        except ValidationError as invalid:
            error = field_error(invalid, TaskFile)
            if error.location == ["id"]:
                raise FieldError(["id"], "Only a case has an `id`. Put it in the list under `cases`.") from None
            raise error from None
        if not cases or not isinstance(cases, list | str):
            raise FieldError(["cases"], "`cases` must be a list of one or more cases, or the name of a table.")
        return with_names(_with_texts({name: top[name] for name in top if name != "cases"}, files.folder, {}))


@contextmanager
def _placed(path: Path, mapping: LinedDict) -> Iterator[None]:
    try:
        yield
    except FieldError as error:
        raise UsageError(f"{path}:{line_of(mapping, error.location)}: {error}") from None


def _with_texts(fields: dict[str, Any], suite_folder: Path, read: dict[str, str]) -> dict[str, Any]:
    """Return the fields with the text of each `{path: FILE}` that a model is sent. A file is `read` once."""

    def text_of(value: Any, location: Location) -> Any:
        if isinstance(value, list):
            return [text_of(item, (*location, index)) for index, item in enumerate(value)]
        if isinstance(value, dict) and "text" in value:
            return value | {"text": text_of(value["text"], (*location, "text"))}
        match = isinstance(value, str) and (FILE_URL.fullmatch(value) or TEXT_FILE.fullmatch(value))
        if match and ("/" in value or len(location) == 1):  # a turn may well answer "Which file?" with notes.txt
            fix = f"To send the file's text, write {{path: {one_line(match['path'], 100)}}}."
            raise FieldError(location, f"The model would be sent this name itself. {fix}")
        if not (isinstance(value, dict) and list(value) == ["path"] and isinstance(name := value["path"], str)):
            return value
        if name not in read:
            if not is_file(suite_folder, name):
                raise FieldError(location, f"{suite_folder} has no {one_line(name, 80)}. Give a path within the suite.")
            read[name] = read_limited(require_own_file(suite_folder, name), "a prompt")
        return read[name]

    sent = fields.keys() & {"system", "prompt", "user", "user_guidelines"}
    return fields | {name: text_of(fields[name], (name,)) for name in sorted(sent, reverse=True)}


def _inline_cases(path: Path, top: LinedDict, files: NamedFiles) -> list[_Source]:
    with _placed(path, top):
        defaults = without_a_table(_defaults(path, top, files))
        cases: LinedList = top["cases"]
        if len(cases) > MAX_CASES:
            raise FieldError(["cases"], f"There are more than {MAX_CASES:,} cases. Split the file.")
    size = _limited(path, _size(defaults) * len(cases))
    sources, read = [], dict[str, str]()
    for case, line in zip(cases, cases.lines, strict=True):
        if not isinstance(case, LinedDict):
            raise UsageError(f"{path}:{line}: A case is a mapping with an `id`, a `prompt` and `expect`.")
        with _placed(path, case):
            if "always" in case:
                raise FieldError(["always"], "Only the top level has `always`. In a case, write `expect`.")
            own = without_a_table(with_names(_with_texts(case, files.folder, read)))
        size = _limited(path, size + _size(own))
        sources.append(_Source(path, top, files, (defaults | own).copy, f"{path}:{line}", own=case))
    return sources


def _table_cases(path: Path, top: LinedDict, files: NamedFiles) -> list[_Source]:
    defaults, name = _defaults(path, top, files), top["cases"]
    with _placed(path, top):
        if not is_file(path.parent, name):
            beside = sorted(one.name for one in path.parent.iterdir() if one.suffix not in (".yaml", ".yml", ".py"))
            raise FieldError(["cases"], str(unknown("table", one_line(name, 80), beside)))
        require_own_file(files.folder, path.parent.relative_to(files.folder) / name)
        template = Template(defaults)
        table = read_table(path.parent / name, template.uses, _as_id(path.stem, 58) or "case")
        size = _limited(path, _size(defaults) * len(table.rows))
        template.use(table)
    fill: Callable[[Row], dict[str, Any]] = template.fill
    if columns := assertion_columns(table, template.uses):
        if "expect" in top or "after" in top:
            why = f"{path} says what to expect. To check both, write its own expectations under `always`"
            log.warning(f"The assertions of {table.path} in {one_line(', '.join(columns))} are not checked: {why}.")
        else:
            fill = partial(with_assertions, fill, columns)
    sources = []
    for line, row in table.rows:
        source = _Source(path, top, files, partial(fill, row), f"{table.path}:{line}", row=row)
        source.numbered = table.numbered
        for column in ("id", *template.uses):
            try:
                size = _limited(path, size + len(cell_text(cell(row, column))) * template.uses[column])
            except KeyError:
                raise UsageError(f"{source.start}: This row has no {column!r}. Add it, even if it is empty.") from None
        try:
            source.left_out = template.left_out(row)
        except FieldError as error:
            raise UsageError(f"{source.place(error.location)}: {error}") from None
        sources.append(source)
    return sources


def _size(fields: dict[str, Any]) -> int:
    return len(json.dumps(fields, ensure_ascii=False))


def _limited(path: Path, characters: int) -> int:
    if characters > MAX_TOTAL_CHARACTERS:
        limit = f"{MAX_TOTAL_CHARACTERS >> 20} MiB"
        raise UsageError(f"{path}: With their top-level fields filled in, the cases come to over {limit}. Split it.")
    return characters


class _CaseChecker:
    def __init__(self, suite_folder: Path) -> None:
        self._folder = suite_folder
        self._servers = [*read_servers(suite_folder), *read_servers(BUNDLED)]

    def task(self, source: _Source) -> Task:
        case = source.case()
        task_id = _task_id(case.id)
        played = CaseTask(source.case, source.place, source.row or {})
        _check_parts(case, source)
        self._check_names(case, source)
        self._check_attachments(case)

        written = case.model_dump_json(exclude_unset=True, exclude={"id"}, serialize_as_any=True)
        expectations = [one for _, one in case.expectations()]
        if code := [source.files.digest(one.python) for one in expectations if isinstance(one, Python)]:
            written += json.dumps([code, source.row], sort_keys=True)  # which may read any column
        try:
            hosts = named_hosts(case.hosts)
        except ValueError as error:
            raise FieldError(["hosts"], f"`hosts` is wrong: {error}.") from None
        for location, tool, arguments in case.argument_names():
            declared = declared_arguments(case.functions[tool].parameters) if tool in case.functions else None
            if problem := unknown_argument(tool, arguments, declared):
                raise FieldError(location, problem)
        first, unknown_tool = case.prompt[0] if case.prompt else case.user, _unknown_tool(case, source)
        check_tools = played.check_tools if unknown_tool or (case.apps and any(case.tool_names())) else None
        try:
            return Task(
                id=task_id,
                summary=one_line(case.summary or (first if isinstance(first, str) else first.text)[:200], 100),
                script=played.script,
                check=Check([played], needs_judge=any(one.kind == "rubric" for one in expectations)),
                solve=played.solve if case.solution else None,
                user_says=case.user_says(case.solution),
                wrong_paths=_wrong_paths(case, played) if case.wrong_paths else (),
                minutes=case.minutes,
                max_steps=case.max_steps,
                smoke=case.smoke,
                tags=tuple(case.tags),
                environment=environment_of(case, self._folder),
                services=services_of(case, self._folder),
                hosts=hosts,
                origin=Origin(
                    digest_of(written),
                    numbered=source.numbered,
                    file=source.path.stem,
                    fixed_script=True,
                    check_tools=check_tools,
                    unknown_tool=unknown_tool,
                ),
                idle_passes=not case.after and all(one.only_forbids() for one in expectations),
            )
        except ValueError as error:
            raise FieldError(["tags"], f"`tags` is wrong: {error}.") from None

    def _check_names(self, case: Case, source: _Source) -> None:
        for index, name in enumerate(case.tools or ()):
            if name not in CONCH_TOOLS:
                advice = f"{suggestion(name, CONCH_TOOLS)} An app's tools need not be listed."
                raise FieldError(["tools", index], f"Conch has no tool {name!r}. {advice}")
        for index, app in enumerate(case.apps):
            if app not in self._servers:
                problem = f"`apps` names servers of mcp.json. {unknown('server', app, self._servers)}"
                raise FieldError(["apps", index], problem)
        for name, content in case.files.items():
            if isinstance(content, SuitePath) and not (self._folder / content.path).exists():
                raise FieldError(["files", name], f"{self._folder} has no {content.path}. Give a path within it.")
        # These are the fields that `Script` has rules for.
        ruled = case.files, case.keep, case.tools, case.history, case.functions, case.user_tools
        if any(ruled) or case.response_schema is not None or 0 in (case.max_messages, case.max_errors):
            try:
                CaseTask(lambda: case, source.place, {}).script(Random(0))
            except ValidationError as error:
                first = error.errors()[0]
                location = first["loc"] or ["user" if "simulated" in first["msg"] else "tools"]
                said = first["msg"].removeprefix("Value error, ")
                raise FieldError(location, f"`{location[-1]}` is wrong: {one_line(said)}.") from None

    def _check_attachments(self, case: Case) -> None:
        paths: list[Path] = []
        for number, turn in enumerate(case.prompt):
            for index, name in enumerate(() if isinstance(turn, str) else turn.attach):
                paths.append(Path(name))
                try:
                    media_type(paths[-1], self._folder.resolve())
                    require_limits(paths, self._folder.resolve())
                except Fault as fault:
                    raise FieldError(["prompt", number, "attach", index], str(fault)) from None


def _wrong_paths(case: Case, played: CaseTask) -> list[WrongPath]:
    paths: dict[str, WrongPath] = {}
    for index, path in enumerate(case.wrong_paths):
        name = path.name.strip().lower()
        if name in paths or not TASK_ID.fullmatch(name):
            problem = "Give each wrong path a name of its own, made of letters, digits, - and _."
            raise FieldError(["wrong_paths", index, "name"], problem)
        paths[name] = WrongPath(name, partial(played.play, path.solution), path.reason, case.user_says(path.solution))
    return list(paths.values())


def _as_id(text: str, length: int) -> str:
    return re.sub(r"[^a-z0-9_]+", "-", text.lower()).strip("-_")[:length]


def _task_id(written: str) -> str:
    task_id = written.strip().lower()
    if TASK_ID.fullmatch(task_id):
        return task_id
    example = _as_id(task_id, 64) or "case-1"
    problem = f"The id {one_line(written, 80)!r} must be up to 64 letters, digits, - and _, such as {example!r}."
    raise FieldError(["id"], problem)


def _check_parts(case: Case, source: _Source) -> None:
    if not (case.prompt or case.brief):
        raise FieldError((), "This case has no `prompt`. Add one, or a simulated `user`, here or at the top level.")
    expectations = list(case.expectations())
    for location, one in expectations:
        if location[0] == "prompt" and one.of_whole_cell:
            raise FieldError(location, f"`{one.kind}` is about the whole cell. Put it under the case's `expect`.")
    if not expectations and source.left_out:
        raise FieldError((), "Each cell that `expect` uses is empty, so nothing could fail. Fill one in.")
    if not expectations and not case.after:
        raise FieldError((), "This case has no `expect`, so nothing could fail. Add one, such as `contains: TEXT`.")
    for location, steps in case.solutions():
        answered = 1 + sum(isinstance(step, SayStep) for step in steps[:-1])
        if not case.brief and any(isinstance(step, UserStep) for step in steps):
            raise FieldError(
                location, "A `user` step is for a simulated user. Give the case a `user`, or use `prompt`."
            )
        says = case.user_says(steps)
        if answered != (turns := len(case.prompt) + len(says) or 1):
            fix = ", and write each of the user's messages as `- user: TEXT`" if case.brief else ""
            raise FieldError(
                location, f"`solution` answers {answered} of {turns} turns. End each turn with one `say`{fix}."
            )
        if len(says) > case.max_turns:
            raise FieldError(location, f"`solution` has {len(says)} messages of the user, which is over `max_turns`.")


def _unknown_tool(case: Case, source: _Source) -> str | None:
    """Find a misspelt tool now, unless it may be an app's. Those are known only once the server has run."""
    if case.apps:
        return None
    offered = [
        *(CONCH_TOOLS if case.tools is None else case.tools),
        *(name for name in case.functions if name not in case.user_tools),
    ]
    for location, name in case.tool_names():
        if name not in offered:
            advice = suggestion(name, offered)
            if name in CONCH_TOOLS or not offered:
                advice = "Add it to `tools` or `functions`, or its server to `apps`."
            return f"{source.place(location)}: No tool named {name!r} is offered to the model. {advice}"
    return None
