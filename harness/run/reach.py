"""Finds the cells that an edit can reach, by comparing all that each would be told in the two versions."""

import hashlib
import json
import re
from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from pydantic_core import to_jsonable_python

from harness.attempt.setup import planned_setup
from harness.attempt.shared.rule import is_text_only
from harness.contract.against import Against, Edit
from harness.contract.environment import After
from harness.contract.outcomes import Fault
from harness.contract.sent import MAX_TEXT
from harness.contract.spec import Spec
from harness.errors import UsageError
from harness.gateway.markers import markers_for
from harness.images.contents import code_files, npx_files, requirement_files
from harness.images.context import read_build_folder
from harness.plan.against import OldSide
from harness.plan.plan import Plan, PlannedCell
from harness.plan.preflight import environment_digests
from harness.plan.resume import changed_since
from harness.suite.digests import digest_of, digest_of_files

MAX_EDITS = 20  # that are stored, the widest first
MAX_TASKS = 5  # that an edit names
NEW = "new case"
IMAGE = "image"
_SERVER = "model's server"
_CANNOT_START = "a cell that cannot start"
_WORDS = {
    "system": "system prompt",
    "turns": "prompt",
    "apps": "servers",
    "models": "row",
    "descriptions": "descriptions of tools",
    "proxy": "hosts",
    "max_seconds": "time limit",
    "max_steps": "step limit",
}
# Only these are quoted in the report. The others may hold a secret, or be large.
_QUOTED = ("system", "turns", "history", "functions", "response_schema", "tools", "descriptions", "models", "user")

Told = dict[str, str]  # each part as text, by its field's name


class _Side:
    """Says what one version's cells would be told."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._builds: dict[Path, str] = {}

    def told(self, planned: PlannedCell, trial: int) -> Told:
        plan, environment = self._plan, planned.task.environment
        try:
            script = planned.task.script_for(plan.seed, trial)
            spec = planned_setup(
                planned,
                script,
                defaultdict(str),  # no image is built yet
                plan.resolver.apps,
                plan.suite.folder,
                inject_key=False,
                environment=environment and replace(environment, after=After(), solution=None),
                services=planned.task.services,
            ).spec
            parts = self._parts(planned, spec)
        except Fault as fault:
            return {_CANNOT_START: str(fault)}
        return {name: _as_text(value) for name, value in parts.items()}

    def _parts(self, planned: PlannedCell, spec: Spec) -> dict[str, Any]:
        """Every field of the spec counts, so that a new one needs no line here. The rest is what a spec only names."""
        apps, folder, agent = self._plan.resolver.apps, self._plan.suite.folder, planned.model.row.agent
        parts = spec.model_dump(exclude={"script": True, "models": {"__all__": {"row"}}}, exclude_defaults=True)
        parts |= spec.script.model_dump(exclude={"expected"}, exclude_defaults=True)
        if all(say.model_dump(exclude_defaults=True).keys() == {"text"} for say in spec.script.turns):
            parts["turns"] = "\n\n".join(say.text for say in spec.script.turns)
            parts["number of turns"] = len(spec.script.turns)
        parts["apps"] = [(name, app, apps.env(name), _remote(self._plan, name)) for name, app in spec.apps.items()]
        speakers = planned.model.models_by_role(speakers=set(spec.models)).values()
        parts[_SERVER] = [(one.info.server_digest, one.skipped and one.row.ids) for one in speakers]
        if spec.environment:
            parts["environment"] = [parts["environment"], environment_digests(spec.environment, {}, folder)]
        if spec.services:  # they start in this order
            parts["services"] = [list(parts["services"].items()), environment_digests(None, spec.services, folder)]
        if agent:
            source = self._build(folder / agent.image / "Dockerfile") if isinstance(agent.image, Path) else agent.image
            parts["agent"] = [parts["agent"], source]
        parts[IMAGE] = self._images[is_text_only(spec)]
        return parts

    @cached_property
    def _images(self) -> tuple[str, str]:
        """Return a digest of all that enters the image, and one of what a text-only cell uses of it."""
        suite = self._plan.suite
        code = code_files(suite)
        whole = digest_of(
            *map(digest_of_files, (code, requirement_files(suite), npx_files(suite))),
            self._build(suite.image_folder / "image/fragment.Dockerfile"),
        )
        return whole, digest_of_files({name: data for name, data in code.items() if "/fixtures/" not in name})

    def _build(self, dockerfile: Path) -> str:
        if dockerfile not in self._builds:
            self._builds[dockerfile] = ""
            with suppress(OSError, UsageError):  # there is none, or its build will say what is wrong
                text = dockerfile.read_bytes()
                self._builds[dockerfile] = digest_of(
                    text, read_build_folder(dockerfile.parent, dockerfile.name).digest()
                )
        return self._builds[dockerfile]

    def quoted(self, planned: PlannedCell, text: str) -> str:
        resolver, script = self._plan.resolver, planned.task.script_for(self._plan.seed, 1)
        markers = markers_for(
            resolver.redactor, resolver.apps, script.apps, planned.task.environment, planned.task.services
        )
        return markers.clean(markers.text(text)[:MAX_TEXT])


def _remote(plan: Plan, name: str) -> object:
    server = plan.resolver.apps.remote(name)
    return server and (server.url, dict(server.headers))


def _as_text(value: Any) -> str:
    def plain(other: Any) -> Any:
        if isinstance(other, bytes):
            return hashlib.sha256(other).hexdigest()
        return sorted(map(repr, other)) if isinstance(other, set | frozenset) else to_jsonable_python(other)

    text = value if isinstance(value, str) else json.dumps(value, default=plain, indent=1, ensure_ascii=False)
    return text.removeprefix("\ufeff").replace("\r\n", "\n")  # git may check a file out with other line ends


class _Difference(NamedTuple):
    field: str
    cell: PlannedCell
    old: PlannedCell | None = None
    was: str = ""
    text: str = ""


class _Edits:
    """Gathers the differences. One edit of a template is one edit, whatever each case fills in around it."""

    def __init__(self) -> None:
        self._edits: dict[tuple[str, frozenset[str]], tuple[Edit, _Difference]] = {}

    def add(self, found: _Difference) -> None:
        texts = (found.was, found.text) if found.field in _QUOTED else ("", "")
        old_words, words = (frozenset(re.findall(r"\w+", text)) for text in texts)
        blank = Edit(what=_WORDS.get(found.field, found.field), tasks=[], cases=0)
        edit, _ = self._edits.setdefault((found.field, old_words ^ words), (blank, found))
        edit.cases += 1
        edit.tasks = list(dict.fromkeys([*edit.tasks, found.cell.task.id]))[:MAX_TASKS]

    def has(self, field: str) -> bool:
        return any(name == field for name, _ in self._edits)

    def store_in(self, against: Against, before: _Side, now: _Side) -> None:
        widest = sorted(self._edits.values(), key=lambda one: -one[0].cases)[:MAX_EDITS]
        for edit, (field, cell, old, was, text) in widest:
            if old and field in _QUOTED:
                edit.before, edit.after = before.quoted(old, was), now.quoted(cell, text)
        against.edits, against.more_edits = [edit for edit, _ in widest], len(self._edits) - len(widest)


def narrowed(today: Plan, old: OldSide) -> tuple[Plan, Plan]:
    """Return today's plan and the old version's, each with only the cases that the edit reaches."""
    before, now = _Side(old.plan), _Side(today)
    old_cells = {(cell.model.name, cell.task.id): cell for cell in old.plan.picked or ()}
    against, edits, digests = old.against, _Edits(), []
    picked, old_picked = [], []
    for cell in today.cells():
        if cell.trial > 1 or not _is_for_its_column(cell):
            continue
        old_cell = old_cells.get((cell.model.name, cell.task.id))
        was, text = _first_difference(before, now, old_cell, cell, today.trials) if old_cell else ({}, {})
        lost_its_model = old_cell and old_cell.model.skipped and not cell.model.skipped
        if not old_cell or not _is_for_its_column(old_cell) or lost_its_model or _could_not_start(old_cell, was):
            edits.add(_Difference(NEW, cell))
        elif was == text and _CANNOT_START not in text:
            against.unreached += not cell.model.skipped
            continue
        else:
            fields = [name for name in was | text if was.get(name) != text.get(name)]
            for name in [_CANNOT_START] if _CANNOT_START in was | text else fields:
                edits.add(_Difference(name, cell, old_cell, was.get(name, ""), text.get(name, "")))
            if not old_cell.model.skipped:
                old_picked.append(old_cell)
                # A resumed run may be given another base URL, as any run may.
                digests += [old_cell.id, *(part for name, part in was.items() if name != _SERVER)]
        picked.append(cell)

    edits.store_in(against, before, now)
    against.digest = digest_of(*digests)
    against.servers = {cell.model.name: server_of(cell) for cell in old_picked}
    if today.settings.image and edits.has(IMAGE):
        raise UsageError(f"The image has changed since {against.name}, and --image can be only one. Leave out --image.")
    stored = today.resumed.stored.run.against if today.resumed else None
    if stored and (stored.commit, stored.digest) != (against.commit, against.digest):
        raise changed_since(today.header, f"version at {against.ref}")
    header = today.header.model_copy(update={"against": against})
    return (
        replace(today, header=header, rules=old.rules, picked=picked),
        replace(old.plan, header=header, picked=old_picked),
    )


def server_of(cell: PlannedCell) -> str:
    return digest_of(cell.model.row.provider, cell.model.model_id or "", cell.model.info.server_digest or "")


def _is_for_its_column(cell: PlannedCell) -> bool:
    """Say whether it would run if its model could be asked."""
    reason = replace(cell, model=replace(cell.model, skipped=None)).unavailable
    return reason is None or reason.rule.owed


def _could_not_start(old: PlannedCell, told: Told) -> bool:
    return _CANNOT_START in told and not old.not_granted


def _first_difference(before: _Side, now: _Side, old: PlannedCell, cell: PlannedCell, trials: int) -> tuple[Told, Told]:
    """Return what both are told in the first trial in which that differs, or else in the last."""
    is_fixed = old.task.origin.fixed_script and cell.task.origin.fixed_script
    for trial in range(1, 2 if is_fixed else trials + 1):
        was, text = before.told(old, trial), now.told(cell, trial)
        if was != text:
            break
    return was, text
