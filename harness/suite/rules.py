"""Reads a suite's `thresholds.json` and `accepted.json`."""

import json
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ConfigDict, RootModel

from harness.analysis.rules import TASK_METRICS, Rules, Threshold
from harness.contract.results import COMPLETION
from harness.contract.review import EVERY
from harness.errors import UsageError, unknown
from harness.store.files import read_model, read_text
from harness.suite.load import load_experiments, load_suite
from harness.text import one_line

T = TypeVar("T")

_THRESHOLDS = 'thresholds such as {"tasks": {"passRate": {"direction": "min", "value": 0.9, "minSamples": 10}}}'
_ACCEPTED = "a list of entries with a model, a task and a reason"


class Acceptance(BaseModel):
    model_config = ConfigDict(extra="forbid", str_strip_whitespace=True, str_min_length=1)

    model: str
    task: str
    reason: str
    confirmed: str | None = None  # the run that confirmed a pooled fall, so that no other is accepted


def load_rules(suite_folder: Path) -> Rules:
    """Read the two files of rules in a suite's folder. Either may be absent. Raises `UsageError` for a bad one."""
    thresholds = _load_thresholds(suite_folder / "thresholds.json")
    pairs, falls = {}, {}
    for entry in _load_accepted(suite_folder / "accepted.json"):
        if EVERY in (entry.model, entry.task):
            falls[entry.model, entry.task, entry.confirmed] = entry.reason
        else:
            pairs[entry.model, entry.task.lower()] = entry.reason
    return Rules(thresholds, pairs, falls)


def _load_thresholds(path: Path) -> dict[str, dict[str, Threshold]]:
    if not path.exists():
        return {}
    suites = _read_json(path, RootModel[dict[str, dict[str, Threshold]]], _THRESHOLDS)
    metrics = {}
    if suites.keys() - {"tasks"}:
        for name, experiment in load_experiments(path.parent).items():
            metrics[name] = [COMPLETION, *(rate.name for rate in experiment.rates)]
    metrics["tasks"] = list(TASK_METRICS)
    if suites.get("tasks", {}).keys() - TASK_METRICS.keys() and (path.parent / "tasks").is_dir():
        loaded = load_suite(path.parent)
        for task in loaded.tasks.values():
            metrics["tasks"] += [rate.name for rate in task.rates]
        if loaded.listings:  # only an engine can tell which rates those tasks have
            metrics["tasks"] += [name for name in suites["tasks"] if name.endswith("Rate")]
    for suite, thresholds in suites.items():
        if suite not in metrics:
            raise UsageError(f"{path}: {unknown('suite', suite, metrics)}")
        for name, threshold in thresholds.items():
            if name not in metrics[suite]:
                raise UsageError(f"{path}: {unknown('metric', name, metrics[suite])}")
            if name.endswith("Rate") and (threshold.value or 0) > 1:
                raise UsageError(f"{path}: {name} is {threshold.value:g}. Give a rate from 0 to 1, such as 0.9.")
    return suites


def _load_accepted(path: Path) -> list[Acceptance]:
    if not path.exists():
        return []
    entries = _read_json(path, RootModel[list[Acceptance]], _ACCEPTED)
    for entry in entries:
        if entry.confirmed and EVERY not in (entry.model, entry.task):
            raise UsageError(
                f'{path}: "confirmed" is for a pooled fall, whose model or task is "{EVERY}". '
                f"Remove it from the entry for {one_line(entry.model)} on {one_line(entry.task)}."
            )
    return entries


def _read_json(path: Path, shape: type[RootModel[T]], what: str) -> T:
    """Read a file of this shape, and refuse a repeated key, of which pydantic would keep only the last."""

    def refuse_repeats(members: list[tuple[str, object]]) -> None:
        seen = set()
        for key, _ in members:
            if key in seen:
                raise UsageError(f'{path} gives "{one_line(key)}" twice in one object. Keep one of them.')
            seen.add(key)

    content = read_model(path, shape, what).root
    json.loads(read_text(path), object_pairs_hook=refuse_repeats)
    return content
