"""Turns a task file into tasks, and names the file and line of any mistake in it."""

import json
import operator
import os
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from random import Random
from typing import Any

from pydantic import ValidationError

from harness.checks.check import Check
from harness.contract.environment import Environment, HealthCheck
from harness.contract.hosts import named_hosts
from harness.contract.tools import CONCH_TOOLS, suggestion
from harness.errors import UsageError, unknown
from harness.paths import BUNDLED
from harness.suite.apps.servers import read_servers
from harness.suite.digests import digest_of
from harness.suite.loaders.task_file.case_task import CaseTask
from harness.suite.loaders.task_file.cases import Case, EnvironmentFields, SayStep, SuitePath, TaskFile
from harness.suite.loaders.task_file.document import FieldError, LinedDict, LinedList, Location, line_of, read_document
from harness.suite.loaders.task_file.placeholders import Template
from harness.suite.loaders.task_file.problems import field_error
from harness.suite.loaders.task_file.tables import MAX_CASES, read_table
from harness.suite.task import TASK_ID, Origin, Task, WrongPath
from harness.text import one_line

MAX_TOTAL_CHARACTERS = 256 << 20  # of all of a file's cases, once each has its defaults and its cells
_TOO_LARGE = f"With their top-level fields, the cases come to over {MAX_TOTAL_CHARACTERS >> 20} MiB. Split the file."


@dataclass(slots=True)
class _Source:
    """Holds a case's fields as they were written, and knows the line of each."""

    path: Path
    top: LinedDict
    fields: Callable[[], dict[str, Any]]
    start: str  # the file and line of the case, or of its row
    own: LinedDict | None = None  # an inline case's own fields
    left_out: list[int] | None = None  # the indexes of the expectations that a row's empty cells left out

    def case(self) -> Case:
        """Build the case. Raises `FieldError` for a mistake in its fields."""
        try:
            return Case.model_validate(self.fields())
        except ValidationError as error:
            raise field_error(error, Case) from None

    def place(self, location: Location) -> str:
        """Return the file and line of a field, and of the row that it was filled from."""
        if self.own is not None and location and location[0] in self.own:
            return f"{self.path}:{line_of(self.own, location)}"
        if not location or location[0] not in self.top:
            return self.start
        if self.left_out and location[0] == "expect" and len(location) > 1:
            kept = [index for index in range(len(self.top["expect"])) if index not in self.left_out]
            location = ("expect", kept[int(location[1])], *location[2:])
        written = f"{self.path}:{line_of(self.top, location)}"
        return written if self.own is not None else f"{written}, filled from {self.start}"


def load_task_file(path: Path, suite_folder: Path) -> list[Task]:
    """Return a task for each case of a YAML file. Raises `UsageError` at the first mistake."""
    try:
        return _load(path, suite_folder)
    except UsageError:
        if _is_data_of_python_tasks(path):
            return []
        raise


def _is_data_of_python_tasks(path: Path) -> bool:
    """Say whether the file belongs to the Python tasks beside it, as it may in a suite from before task files."""
    programs = [program.read_bytes() for program in path.parent.glob("*.py")]
    if not programs:
        return False
    in_quotes = re.compile(re.escape(os.fsencode(path.name)) + b"[\"']")
    if any(in_quotes.search(program) for program in programs):
        return True
    return path.is_file() and not re.search(rb"\b(?:cases|expect)\W?:", path.read_bytes())


def _load(path: Path, suite_folder: Path) -> list[Task]:
    top = read_document(path)
    if not isinstance(top, LinedDict):
        raise UsageError(f"{path}:1: A task file is a mapping with `cases`. Start it with the line `cases:`.")
    _check_top_level(path, top)
    defaults = {name: value for name, value in top.items() if name != "cases"}
    sources = _table_cases(path, top, defaults) if isinstance(top["cases"], str) else _inline_cases(path, top, defaults)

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


def _check_top_level(path: Path, top: LinedDict) -> None:
    has_table = isinstance(top.get("cases"), str)
    # Values with placeholders are checked once they are filled.
    fields = {name: value for name, value in top.items() if not has_table or name not in TaskFile.model_fields}
    try:
        TaskFile.model_validate({**fields, "cases": []})
    except ValidationError as invalid:
        error = field_error(invalid, TaskFile)
        problem = "Only a case has an `id`. Put it in the list under `cases`." if error.location == ["id"] else error
        raise UsageError(f"{path}:{line_of(top, error.location)}: {problem}") from None
    cases = top.get("cases")
    place = f"{path}:{line_of(top, ['cases'])}"
    if not cases or not isinstance(cases, list | str):
        raise UsageError(f"{place}: `cases` must be a list of one or more cases, or the name of a table.")
    if isinstance(cases, list) and len(cases) > MAX_CASES:
        raise UsageError(f"{place}: There are more than {MAX_CASES:,} cases. Split the file.")


def _inline_cases(path: Path, top: LinedDict, defaults: dict[str, Any]) -> Iterator[_Source]:
    cases: LinedList = top["cases"]
    _check_total_size(path, defaults, len(cases))
    for case, line in zip(cases, cases.lines, strict=True):
        if not isinstance(case, LinedDict):
            raise UsageError(f"{path}:{line}: A case is a mapping with an `id`, a `prompt` and `expect`.")
        yield _Source(path, top, partial(operator.or_, defaults, case), f"{path}:{line}", own=case)


def _table_cases(path: Path, top: LinedDict, defaults: dict[str, Any]) -> Iterator[_Source]:
    name = top["cases"]
    if not (name.isprintable() and len(name) < 256 and (path.parent / name).is_file()):
        beside = sorted(one.name for one in path.parent.iterdir() if one.suffix not in (".yaml", ".yml", ".py"))
        raise UsageError(f"{path}:{top.lines['cases']}: {unknown('table', one_line(name, 80), beside)}")
    table = read_table(path.parent / name)
    _check_total_size(path, defaults, len(table.rows))
    try:
        template = Template(defaults, table)
    except FieldError as error:
        raise UsageError(f"{path}:{line_of(top, error.location)}: {error}") from None
    needed = ["id", *template.columns]
    for line, row in table.rows:
        start = f"{table.path}:{line}"
        for column in needed:
            if column not in row:
                raise UsageError(f"{start}: This row has no {column!r}. Add it, even if it is empty.")
        yield _Source(path, top, partial(template.fill, row), start, left_out=template.left_out(row))


def _check_total_size(path: Path, defaults: dict[str, Any], count: int) -> None:
    if len(json.dumps(defaults, ensure_ascii=False)) * count > MAX_TOTAL_CHARACTERS:
        raise UsageError(f"{path}: {_TOO_LARGE}")


class _CaseChecker:
    """Checks each case of one file against the suite, and makes its task."""

    def __init__(self, suite_folder: Path) -> None:
        self._folder = suite_folder
        self._servers = [*read_servers(suite_folder), *read_servers(BUNDLED)]
        self._characters = 0

    def task(self, source: _Source) -> Task:
        """Return the case's task. Raises `FieldError` for a mistake in it."""
        case = source.case()
        task_id = _task_id(case.id)
        played = CaseTask(source.case, source.place)
        _check_parts(case, source)
        _check_tools(case)
        self._check_world(case, source)

        written = case.model_dump_json(exclude_unset=True, exclude={"id"}, serialize_as_any=True)
        self._characters += len(written)
        if self._characters > MAX_TOTAL_CHARACTERS:
            raise FieldError((), _TOO_LARGE)
        try:
            hosts = named_hosts(case.hosts)
        except ValueError as error:
            raise FieldError(["hosts"], f"`hosts` is wrong: {error}.") from None
        first = case.prompt[0]
        check_tools = played.check_tools if case.apps and any(case.tool_names()) else None
        try:
            return Task(
                id=task_id,
                summary=one_line(case.summary or (first if isinstance(first, str) else first.text)[:200], 100),
                script=played.script,
                check=Check([played]),
                solve=played.solve if case.solution else None,
                wrong_paths=_wrong_paths(case, played) if case.wrong_paths else (),
                minutes=case.minutes,
                max_steps=case.max_steps,
                smoke=case.smoke,
                tags=tuple(case.tags),
                environment=self._environment(case),
                hosts=hosts,
                origin=Origin(digest_of(written), check_tools=check_tools),
                idle_passes=not case.after and all(one.only_forbids() for one in case.expect),
            )
        except ValueError as error:
            raise FieldError(["tags"], f"`tags` is wrong: {error}.") from None

    def _environment(self, case: Case) -> Environment | None:
        written = case.environment
        if written is None:
            return None
        if isinstance(written, str):
            if (self._folder / written / "Dockerfile").is_file():
                raise FieldError(["environment"], f"{written} is a folder. To build it, write {{path: {written}}}.")
            written = EnvironmentFields(image=written)
        if (written.image is None) == (written.path is None):
            raise FieldError(["environment"], "`environment` needs either `image` or `path`. Give one of them.")
        if written.path and not (self._folder / written.path / "Dockerfile").is_file():
            problem = f"There is no {written.path}/Dockerfile in {self._folder}. Give a folder within the suite."
            raise FieldError(["environment", "path"], problem)
        settings = written.model_dump(exclude={"image", "path"}, exclude_none=True)
        if written.health_check:
            settings["health_check"] = HealthCheck(written.health_check)
        try:
            return Environment(written.image or Path(written.path or ""), **settings)
        except ValidationError as invalid:
            error = field_error(invalid, EnvironmentFields)
            raise FieldError(["environment", *error.location[:1]], str(error)) from None

    def _check_world(self, case: Case, source: _Source) -> None:
        for index, app in enumerate(case.apps):
            if app not in self._servers:
                raise FieldError(
                    ["apps", index], f"`apps` names servers of mcp.json. {unknown('server', app, self._servers)}"
                )
        for name, content in case.files.items():
            if isinstance(content, SuitePath) and not (self._folder / content.path).exists():
                raise FieldError(
                    ["files", name], f"{self._folder} has no {content.path}. Give a path within the suite."
                )
        if case.files or case.keep or case.tools:  # the fields that `Script` has rules for
            try:
                CaseTask(lambda: case, source.place).script(Random(0))
            except ValidationError as error:
                problem = error.errors()[0]
                field = problem["loc"][0] if problem["loc"] else "tools"
                said = problem["msg"].removeprefix("Value error, ")
                raise FieldError([field], f"`{field}` is wrong: {one_line(said)}.") from None


def _wrong_paths(case: Case, played: CaseTask) -> list[WrongPath]:
    paths: dict[str, WrongPath] = {}
    for index, path in enumerate(case.wrong_paths):
        name = path.name.strip().lower()
        if name in paths or not TASK_ID.fullmatch(name):
            problem = "Give each wrong path a name of its own, made of letters, digits, - and _."
            raise FieldError(["wrong_paths", index, "name"], problem)
        paths[name] = WrongPath(name, partial(played.play, path.solution), path.reason)
    return list(paths.values())


def _task_id(written: str) -> str:
    task_id = written.strip().lower()
    if TASK_ID.fullmatch(task_id):
        return task_id
    example = re.sub(r"[^a-z0-9_]+", "-", task_id).strip("-_")[:64] or "case-1"
    problem = f"The id {one_line(written, 80)!r} must be up to 64 letters, digits, - and _, such as {example!r}."
    raise FieldError(["id"], problem)


def _check_parts(case: Case, source: _Source) -> None:
    if not case.prompt:
        raise FieldError((), "This case has no `prompt`. Add one, here or at the top level.")
    if not case.expect and source.left_out:
        raise FieldError((), "Each cell that `expect` uses is empty, so nothing could fail. Fill one in.")
    if not case.expect and not case.after:
        raise FieldError((), "This case has no `expect`, so nothing could fail. Add one, such as `contains: TEXT`.")
    for location, steps in case.solutions():
        answered = 1 + sum(isinstance(step, SayStep) for step in steps[:-1])
        if answered != len(case.prompt):
            problem = f"`solution` answers {answered} of {len(case.prompt)} turns. End each turn with one `say`."
            raise FieldError(location, problem)


def _check_tools(case: Case) -> None:
    """Find a misspelt tool now, unless it may be an app's. Those are known only once the server has run."""
    for index, name in enumerate(case.tools or ()):
        if name not in CONCH_TOOLS:
            problem = f"Conch has no tool {name!r}. {suggestion(name, CONCH_TOOLS)} An app's tools need not be listed."
            raise FieldError(["tools", index], problem)
    if case.apps:
        return
    offered = CONCH_TOOLS if case.tools is None else case.tools
    for location, name in case.tool_names():
        if name not in offered:
            advice = suggestion(name, offered)
            if name in CONCH_TOOLS or not offered:
                advice = "Add it to `tools`, or its server to `apps`."
            raise FieldError(location, f"No tool named {name!r} is offered to the model. {advice}")
