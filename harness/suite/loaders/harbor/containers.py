"""Describes a Harbor task's container, its verifier and its solution as one `Environment`."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from harness.contract.environment import After, Collect, Environment, HealthCheck, Network, Solution
from harness.errors import UsageError
from harness.suite.loaders.harbor.config import EnvironmentTable, HealthCheckTable, TaskConfig
from harness.suite.loaders.harbor.files import IGNORE_FILE, TaskFolder
from harness.suite.loaders.harbor.reward import REWARD_JSON, REWARD_TEXT
from harness.variables import escaped, is_reference

ARTIFACTS = "/logs/artifacts"  # which a separate verifier always gets
LOG_FOLDERS = ("/logs/agent", "/logs/verifier", ARTIFACTS)
MAX_COMMAND_SECONDS = 600  # so that a command which waits for ever does not take all of a long task's time


def task_environment(config: TaskConfig, folder: TaskFolder, seconds: float) -> Environment:
    """Return the environment of a task whose model has `seconds`. Raises `UsageError` if a file is missing."""
    table = config.environment
    solution = None
    if folder.has("solution/solve.sh"):
        env = {"DEBIAN_FRONTEND": "noninteractive", **_variables(config.solution.env)}
        solution = Solution(files=_with_script(folder, "solution", "solve.sh"), env=env, seconds=seconds)
    return replace(
        _from_environment_folder(table, table.docker_image, folder),
        network=_network(config),
        model_user=config.agent.user,
        command_seconds=min(seconds, MAX_COMMAND_SECONDS),
        apps={server.name: [server.command, *server.args] for server in table.mcp_servers if server.command},
        after=_verifier(config, folder),
        solution=solution,
    )


def _network(config: TaskConfig) -> Network:
    baseline = config.environment.policy()
    verifiers = (config.verifier.environment or config.environment).policy(baseline)
    return Network(start=baseline, model=config.agent.policy(baseline), after=config.verifier.policy(verifiers))


def _verifier(config: TaskConfig, folder: TaskFolder) -> After:
    verifier = config.verifier
    after = After(
        collect=[Collect(hook.command, user=hook.user, seconds=hook.timeout_sec) for hook in verifier.collect],
        remove=[REWARD_JSON, REWARD_TEXT],
        user=verifier.user,
        env=_variables(verifier.env),
        seconds=verifier.timeout_sec,
        keep=[REWARD_JSON, REWARD_TEXT],
    )
    if not verifier.is_separate:
        return replace(after, files=_with_script(folder, "tests", "test.sh"))

    # The model's health check waits for a service that the verifier's image may not have.
    table = verifier.environment or config.environment.model_copy(update={"healthcheck": None})
    # An image of the verifier's own already holds the tests.
    if verifier.environment and verifier.environment.docker_image:
        separate = _container(table, verifier.environment.docker_image)
    elif folder.has("tests/Dockerfile"):
        separate = _container(table, folder.build_folder("tests"))
    else:
        separate = _from_environment_folder(table, config.environment.docker_image, folder)
        after = replace(after, files=_with_script(folder, "tests", "test.sh"))
    exclude = {artifact.source: artifact.exclude for artifact in config.artifacts}
    return replace(after, environment=separate, copy=list(dict.fromkeys([ARTIFACTS, *exclude])), exclude=exclude)


def _from_environment_folder(table: EnvironmentTable, image: str | None, folder: TaskFolder) -> Environment:
    """Build environment/, unless an image is named. If it then has no Dockerfile, its files are uploaded."""
    if image is None:
        return _container(table, folder.build_folder("environment"))
    uploads = {} if folder.has("environment/Dockerfile") else folder.files("environment", filtered=False)
    return replace(_container(table, image), files=uploads)


def _container(table: EnvironmentTable, image: str | Path) -> Environment:
    return Environment(
        image,
        plain_build=True,
        workdir=table.workdir,
        env=_variables(table.env),
        folders=LOG_FOLDERS,
        memory_mb=table.memory_mb or table.memory or Environment.memory_mb,
        cpus=table.cpus or Environment.cpus,
        disk_mb=table.storage_mb or table.storage or Environment.disk_mb,
        build_seconds=table.build_timeout_sec,
        health_check=_health_check(table.healthcheck) if table.healthcheck else None,
    )


def _health_check(table: HealthCheckTable) -> HealthCheck:
    return HealthCheck(
        table.command,
        seconds=table.timeout_sec,
        interval_seconds=table.interval_sec,
        tries=max(table.retries, 1),
        start_seconds=table.start_period_sec,
        start_interval_seconds=table.start_interval_sec,
    )


def _with_script(folder: TaskFolder, name: str, script: str) -> dict[str, Path]:
    """Return the files of tests/ or solution/ by their paths in the container. `script` must be among them."""
    path = folder.require(f"{name}/{script}", f"Add it: it must write the reward to {REWARD_TEXT}.")
    files = folder.files(name)
    if script not in files:
        raise UsageError(f"{path} is left out by {IGNORE_FILE}, but the task needs it. Remove that pattern.")
    return {f"/{name}/{inner}": source for inner, source in files.items()}


def _variables(env: Mapping[str, str]) -> dict[str, str]:
    """Escape each value but one that is wholly `${NAME}` or `${NAME:-default}`, since Harbor fills in no other."""
    return {name: value if is_reference(value) else escaped(value) for name, value in env.items()}
