"""Finds each of today's tasks and columns in another version of the suite, where it may have had another name."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from random import Random
from typing import Any, NamedTuple

from harness.contract.outcomes import Fault
from harness.errors import UsageError
from harness.plan.columns import row_for
from harness.plan.resolver import ResolvedModel
from harness.suite.load import Suite
from harness.suite.task import Task


class _Sketch(NamedTuple):
    """What tells one case from the others."""

    id: str
    is_numbered: bool  # its id is only its place in a table
    turns: str = ""
    script: str = ""
    row: Mapping[str, Any] = {}


def _sketch(task: Task, may_draw: bool) -> _Sketch:
    sketch = _Sketch(task.id.lower(), task.origin.numbered)
    with suppress(Fault):  # then only its id is known
        if may_draw or task.origin.fixed_script:
            script = task.script(Random(0))
            row = {name: value for name, value in script.expected.items() if name != "id"}
            return sketch._replace(
                turns=repr((script.turns, script.user)),
                script=repr(script.model_dump(exclude={"expected"}, exclude_defaults=True)),
                row=row if task.origin.fixed_script else {},
            )
    return sketch


def match_tasks(chosen: Iterable[Task], others: Iterable[Task], old: Iterable[Task]) -> dict[str, str]:
    """Return the old id of each task that had one, in lower case. The `others` are today's that no worker guards.

    What a case asks counts for more than its id, since a row that is put into a table shifts the ids below it.
    """
    now = [*(_sketch(task, True) for task in chosen), *(_sketch(task, False) for task in others)]
    before = [_sketch(task, True) for task in old]
    matches: dict[str, str] = {}

    def match_by(key: Callable[[_Sketch], Hashable], *, in_order: bool = False) -> None:
        """Pair those with the same key. Where several share it, they are paired only if `in_order`."""
        groups: dict[Hashable, tuple[list[str], list[str]]] = defaultdict(lambda: ([], []))
        for side, (sketches, taken) in enumerate([(now, set(matches)), (before, set(matches.values()))]):
            for sketch in sketches:
                if sketch.id not in taken and (found := key(sketch)):
                    groups[found][side].append(sketch.id)
        for new_ids, old_ids in groups.values():
            if in_order or len(new_ids) == len(old_ids) == 1:
                matches.update(zip(new_ids, old_ids, strict=False))

    shared = {name for sketch in now for name in sketch.row} & {name for sketch in before for name in sketch.row}
    match_by(lambda one: one.turns and not one.is_numbered and (one.id, one.turns, repr(one.row)))
    match_by(lambda one: one.script and (one.script, repr(one.row)), in_order=True)
    match_by(lambda one: bool(one.row) and (one.id.rpartition("-")[0], repr(sorted(one.row.items()))), in_order=True)
    match_by(lambda one: tuple(sorted(map(repr, one.row.values()))))  # a column was renamed
    match_by(lambda one: one.turns)
    match_by(lambda one: one.is_numbered and tuple(repr(one.row.get(name)) for name in shared))  # a column was added
    match_by(lambda one: not one.is_numbered and one.id)
    return matches


def old_column(model: ResolvedModel, today: Suite, old: Suite) -> str | None:
    """Return the name that a column had in the old version, or `None` if it is new."""
    row: str | None = model.row.name
    try:
        row_for(model.row.name, old)
    except UsageError:
        row = _renamed(today.models.get(model.row.name.lower()), today.models, old.models)
    if row is None or model.variant is None:
        return row
    name = model.variant.name.lower()
    variant = name if name in old.variants else _renamed(model.variant, today.variants, old.variants)
    return f"{row}+{variant}" if variant else None


def _renamed(one: Any, now: Mapping[str, Any], before: Mapping[str, Any]) -> str | None:
    """Find the row or variant that is gone and is otherwise the same, or else the only one that `one` replaced."""
    gone = [name for name in before if name not in now]
    same = [name for name in gone if one and replace(before[name], name=one.name) == one]
    is_replaced = one and len(gone) == len(now.keys() - before.keys()) == 1
    return next(iter(same or (gone if is_replaced else ())), None)
