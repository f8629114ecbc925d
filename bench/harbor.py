"""Runs the same task folders under Harbor and under conch-evals, requires the same rewards, and compares the times."""

import json
import os
import shutil
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from bench.installs import install_compose, install_packages
from bench.ours import COMMAND, timed
from bench.table import print_header, print_row, spread
from harness.backends import local_images
from harness.errors import SetupError
from harness.store.layout import Output

HARBOR = "harbor==0.26.0"
EXAMPLES = Path(__file__).parent.parent / "examples/terminal"
FEW_TASKS = ("write-greeting", "make-executable", "clean-log")
CONTROLS = {"reference": "oracle", "idle": "nop"}  # ours, and Harbor's agent that does the same


@dataclass
class Trials:
    seconds: float = 0
    rewards: dict[tuple[str, str], float | None] = field(default_factory=dict)  # by our control and the task


def print_harbor(tasks: Sequence[str], repeats: int) -> None:
    """Print each side's seconds a trial. Raises `SetupError` unless every trial has the same reward on both."""
    program = install_packages("harbor", HARBOR, python=(3, 12)) / "harbor"
    variables = {**os.environ, **install_compose("Harbor"), "HARBOR_TELEMETRY": "off"}
    variables["LITELLM_LOCAL_MODEL_COST_MAP"] = "True"  # or one of its libraries downloads a price list
    count = len(CONTROLS) * len(tasks)
    columns: list[list[float]] = [[], [], []]
    with tempfile.TemporaryDirectory() as name:
        suite = Path(name, "terminal")
        for task in tasks:
            _copy_with_images(EXAMPLES / task, suite / task)
        # So that neither side pays for a cold disk.
        _run_ours(suite / tasks[0], "idle", Trials())
        _run_harbor(program, variables, suite / tasks[0], "idle", Trials())
        for _ in range(repeats):
            ours, theirs = Trials(), Trials()
            for control in CONTROLS:  # the sides take turns, so that a slow minute falls on both
                _run_ours(suite, control, ours)
                _run_harbor(program, variables, suite, control, theirs)
            _require_same_rewards(ours, theirs)
            readings = (ours.seconds / count, theirs.seconds / count, theirs.seconds / ours.seconds)
            for column, reading in zip(columns, readings, strict=True):
                column.append(reading)

    print_header("Seconds a trial", "Ours", "Harbor", "Harbor ÷ ours")
    print_row(f"{count} trials, the same rewards", *map(spread, columns))


def _copy_with_images(task: Path, copy: Path) -> None:
    """Copy a task, and name its built images in its task.toml, so that neither side builds while it is timed."""
    shutil.copytree(task, copy)
    settings = (task / "task.toml").read_text(encoding="utf-8")
    store = local_images()
    for table, folder in (("[environment]\n", "environment"), ("[verifier.environment]\n", "tests")):
        if (task / folder / "Dockerfile").exists():
            image = store.environment_image(task / folder, plain=True)
            if table not in settings:
                settings += f"\n{table}"
            settings = settings.replace(table, f'{table}docker_image = "{image}"\n')
    (copy / "task.toml").write_text(settings, encoding="utf-8")


def _run_ours(suite: Path, control: str, trials: Trials) -> None:
    with tempfile.TemporaryDirectory() as out:
        trials.seconds += timed(
            COMMAND, "run", "--suite", suite, "--models", control, "--jobs", 1, "--out", out
        ).seconds
        for cell in Output(Path(out)).load().cells:
            trials.rewards[control, cell.task] = cell.reward


def _run_harbor(program: Path, variables: dict[str, str], suite: Path, control: str, trials: Trials) -> None:
    with tempfile.TemporaryDirectory() as out:
        flags = ["--path", suite, "--agent", CONTROLS[control], "--n-concurrent", 1, "--jobs-dir", out]
        trials.seconds += timed(program, "run", *flags, "--yes", "--quiet", environment=variables).seconds
        for path in Path(out).glob("*/*/result.json"):
            result = json.loads(path.read_bytes())
            task = result["task_name"].rpartition("/")[2]
            if result["exception_info"]:
                raise SetupError(f"Harbor could not run {task}: {result['exception_info']['exception_message']}")
            trials.rewards[control, task] = result["verifier_result"]["rewards"]["reward"]


def _require_same_rewards(ours: Trials, theirs: Trials) -> None:
    for (control, task), reward in ours.rewards.items():
        other = theirs.rewards.get((control, task))
        if reward is None or reward != other:
            raise SetupError(f"On {task}, {control} got the reward {reward}, and Harbor's {CONTROLS[control]} {other}.")
