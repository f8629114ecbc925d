"""Finds what each task will send by drawing its script, so that it does not matter how a prompt was built."""

import contextlib
import hashlib
import json
import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from random import Random
from typing import Any

from pydantic_core import to_jsonable_python

from harness.analysis.prompt_changes import changes
from harness.contract.outcomes import Fault
from harness.contract.results import Run
from harness.contract.sent import Sent, Slot
from harness.contract.spec import Script
from harness.gateway.markers import markers_for
from harness.plan.resolver import ModelResolver
from harness.suite.digests import digest_of
from harness.suite.load import Suite
from harness.suite.task import Task
from harness.suite.variant import Variant

log = logging.getLogger(__name__)

SAMPLES = 8  # trials of seed 0 that a digest covers, whatever the run's own seed


@dataclass
class Prompts:
    run: Run
    suite: Suite
    variants: Sequence[Variant]
    resolver: ModelResolver
    sent: Sent = field(default_factory=Sent)

    def add(self, task: Task, first: Script) -> tuple[list[Script], list[str]]:
        """Note the texts of a task, whose `first` trial is drawn. Return its samples, and digests of them.

        Raises `Fault` if a variant needs a column that the task lacks.
        """
        if task.origin.fixed_script:  # which its own digest covers
            self._note(task, first, "", set())
            return [first], []
        is_random = _draws_values(task)
        samples = [(0, trial) for trial in range(1, SAMPLES + 1 if is_random else 2)]
        own = [(self.run.seed, trial) for trial in range(1, self.run.trials + 1)] if is_random else []
        scripts = {(self.run.seed, 1) if is_random else (0, 1): first}
        for seed, trial in samples + own:
            if (seed, trial) not in scripts:
                with contextlib.suppress(Fault):  # which costs only that trial, if it is one of the run's
                    scripts[seed, trial] = task.script_for(seed, trial)
        unsteady = self._unsteady_fields(task, first)
        for (seed, trial), script in scripts.items():
            self._note(task, script, f"{seed}/{trial}", unsteady)
        drawn = [scripts[sample] for sample in samples if sample in scripts]
        return drawn, [digest_of(*self._fields(script, unsteady).values()) for script in drawn]

    def first_change(self) -> str:
        """Say which text a resumed run would now send otherwise than it began with, if any."""
        return next(iter(changes(Sent(self.run.sent), self.sent, self.sent.digests)), "")

    def _unsteady_fields(self, task: Task, first: Script) -> set[str]:
        """Name the fields that differ between draws of one trial. To cover them would make every run a change."""
        one, unsteady = self._fields(first), set[str]()
        for _ in range(2):
            other = self._fields(task.script_for(self.run.seed, 1))
            unsteady.update(name for name in one | other if one.get(name) != other.get(name))
        if unsteady:
            log.warning(
                f"The script of {task.id} gives other {', '.join(sorted(unsteady))} each time, so a change to that "
                "cannot be noticed. Draw its values from the `random` that it is given."
            )
        return unsteady

    def _fields(self, script: Script, left_out: Iterable[str] = ()) -> dict[str, str]:
        fields = script.model_dump(exclude_defaults=True, exclude=set(left_out))
        folder = str(self.suite.folder.resolve())  # a suite may be moved
        return {
            name: name + json.dumps(fields[name], default=_plain, skipkeys=True).replace(folder, "") for name in fields
        }

    def _note(self, task: Task, script: Script, values: str, unsteady: set[str]) -> None:
        redactor, apps = self.resolver.redactor, self.resolver.apps
        if script.apps or task.environment or task.services or any(apps.secrets.values()):
            redactor = markers_for(redactor, apps, script.apps, task.environment, task.services)

        def note(slot: Slot, text: str) -> None:
            text = "\n".join(text.removeprefix("\ufeff").split("\r\n"))
            self.sent.add(slot, text, None if task.private else redactor.text(text))

        if not unsteady & {"turns", "user", "history"}:
            note(Slot(task.id, "prompt", "", values), _said(script))
        if "system" not in unsteady:
            note(
                Slot(task.id, "system prompt", "", values), "(Conch's own)" if script.system is None else script.system
            )
        servers = list(script.apps)
        for variant in self.variants:
            changed = variant.change_script(script)
            servers += changed.apps
            if variant.system is not None and "expected" not in unsteady:
                note(Slot(task.id, "system prompt", f"+{variant.name}", values), changed.system or "")
            if variant.prompt is not None and not unsteady & {"turns", "user", "history", "expected"}:
                note(Slot(task.id, "prompt", f"+{variant.name}", values), _said(changed))
        for name in servers:
            if (server := self.suite.servers.get(name)) and server.app:
                # Only its digest is kept, since an entry may hold a secret.
                entry = json.dumps([server.app.command, server.app.args, server.packages])
                self.sent.add(Slot(task.id, "servers", name), entry, None)


def _said(script: Script) -> str:
    earlier = [f"{role}: {text}" for message in script.history for role, text in message.items()]
    return "\n\n".join([*earlier, script.question])


def _draws_values(task: Task) -> bool:
    random = Random(f"0/{task.id}/1")
    untouched = random.getstate()
    try:
        task.script(random)
    except Fault:
        return True
    return random.getstate() != untouched


def _plain(value: Any) -> Any:
    if isinstance(value, bytes):
        return hashlib.sha256(value).hexdigest()
    if isinstance(value, set | frozenset):  # whose order differs between processes
        return sorted(map(repr, value))
    return str(value) if isinstance(value, Path) else to_jsonable_python(value)
