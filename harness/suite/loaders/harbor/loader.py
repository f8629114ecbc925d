"""Turns one folder in Harbor's format into a `Task`."""

import os
import re
from dataclasses import replace
from pathlib import Path

from harness.contract.spec import Say, Script
from harness.errors import UsageError
from harness.suite.digests import digest_of
from harness.suite.loaders.harbor import reward
from harness.suite.loaders.harbor.config import MAIN_SERVICE, TaskConfig, parse_config
from harness.suite.loaders.harbor.containers import task_environment
from harness.suite.loaders.harbor.files import TaskFolder
from harness.suite.solving import Chat
from harness.suite.task import Origin, Task
from harness.text import one_line

DEFAULT_SECONDS = 3600  # for a task that gives the model no limit, since every cell has one
MAX_STEPS = 200
TOOLS = ["shell", "read_file", "write_file", "list_files"]
SYSTEM = (
    "You work in a Linux terminal. Do the task with your tools, since nobody will answer a question. "
    "When it is done, say so briefly."
)
# A verifier's own image may hold a test.sh that is not executable, and that its user cannot change.
RUN_TESTS = "chmod +x /tests/test.sh 2>/dev/null; [ -x /tests/test.sh ] || exec bash /tests/test.sh; /tests/test.sh"
_COMPOSE_FILES = ("docker-compose.yaml", "docker-compose.yml")
_CANARY = re.compile(r"(#.*canary.*|<!--.*canary.*-->)", re.IGNORECASE)


def load_harbor_task(path: Path, suite_folder: Path) -> Task:
    """Load the task in the folder `path`. Raises `UsageError`, which names the file, for a mistake in it."""
    try:
        return _load(TaskFolder(path, suite_folder))
    except OSError as error:
        raise UsageError(f"Cannot read {error.filename}: {error.strerror}. Make it readable, or remove it.") from None


def _load(folder: TaskFolder) -> Task:
    name = Path(os.path.abspath(folder.path)).name  # noqa: PTH100 (`resolve` would give a link its target's name)
    if not name.isprintable():
        raise UsageError(f"The folder {name!r} has a character that cannot be printed in its name. Rename it.")
    settings = folder.text("task.toml", "Every Harbor task has one. Add it; an empty one will do.")
    config = parse_config(settings, folder.path / "task.toml")
    skip = _reason_to_skip(config, folder) or _windows_script(folder)
    instruction = "" if skip else _instruction(folder)  # a task with steps has none

    system = SYSTEM
    if skills := config.environment.skills_dir:
        system += f" Each folder in {skills} is a skill. Read its SKILL.md to learn how to use it."
    script = Script(
        turns=[Say(text=instruction)],
        system=system,
        tools=TOOLS,
        refusals_fail=False,
        limits_fail=False,
        after=RUN_TESTS,
    )
    seconds = config.agent.timeout_sec or DEFAULT_SECONDS
    task = Task(
        id=name,
        summary=one_line(config.task.description or instruction or skip, 100),
        script=lambda random: script,
        check=reward.check,
        reward=reward.reward,
        minutes=seconds / 60,
        max_steps=MAX_STEPS,
        skip=skip,
        origin=Origin(digest_of(settings, instruction), free_id=True),  # the run adds its containers' files
    )
    if skip:
        return task
    environment = task_environment(config, folder, seconds)
    return replace(task, environment=environment, solve=_run_solution if environment.solution else None)


def _run_solution(chat: Chat) -> str:
    output = chat.call("shell", command="/solution/solve.sh").text
    if output.endswith("[exit status 0]"):
        return "I ran the task's solution."
    return f"{reward.SOLUTION_FAILED}: {output[-150:]}"


def _instruction(folder: TaskFolder) -> str:
    """Read the prompt, less the leading comments that mark a task so that it is kept out of training data."""
    lines = folder.text("instruction.md", "Add it, with the prompt for the model.").split("\n")
    while lines and (not lines[0].strip() or _CANARY.fullmatch(lines[0].strip())):
        del lines[0]
    if not lines:
        raise UsageError(f"{folder.path / 'instruction.md'} has no prompt. Write there what the model is to do.")
    return "\n".join(lines)


def _windows_script(folder: TaskFolder) -> str:
    """Say so if the tests cannot start for their line endings, which Git on Windows may have changed."""
    if not folder.has("tests/test.sh"):
        return ""
    with folder.require("tests/test.sh", "Add it.").open("rb") as file:
        has_crlf = file.readline(1000).endswith(b"\r\n")
    return "Its tests/test.sh has CRLF line endings, which a shell cannot run. Save it with LF." if has_crlf else ""


def _reason_to_skip(config: TaskConfig, folder: TaskFolder) -> str:
    """Say what the task needs that a cell cannot give it, if anything."""
    tables = [config.environment, *filter(None, [config.verifier.environment])]
    built = ["environment", "tests"] if config.verifier.is_separate else ["environment"]
    has_compose_file = any(folder.has(f"{inner}/{name}") for inner in built for name in _COMPOSE_FILES)
    services = {hook.service for hook in config.verifier.collect} | {one.service for one in config.artifacts}
    needs = {
        "Docker Compose": has_compose_file or services - {MAIN_SERVICE},
        "several steps": config.steps,
        "a GPU": any(table.gpus for table in tables),
        "a TPU": any(table.tpu for table in tables),
        "Windows": any(table.os.lower() == "windows" for table in tables),
        "an MCP server over HTTP": any(server.transport != "stdio" for server in config.environment.mcp_servers),
        "an earlier conversation (trajectory.json)": folder.has("trajectory.json"),
    }
    lacking = [need for need, needed in needs.items() if needed]
    return f"It needs {' and '.join(lacking)}, which conch-evals does not support." if lacking else ""
