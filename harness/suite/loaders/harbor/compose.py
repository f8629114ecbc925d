"""Reads a task's docker-compose.yaml. It may be a stranger's, so only the keys that are listed here have any effect."""

import graphlib
import posixpath
import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

import yaml
from pydantic import BaseModel, BeforeValidator, ConfigDict, NonNegativeInt, ValidationError

from harness.contract.environment import HealthCheck, Service, named_services
from harness.errors import UsageError
from harness.store.files import first_problem
from harness.suite.loaders.harbor.config import MAIN_SERVICE
from harness.suite.loaders.harbor.folders import TaskFolder
from harness.text import one_line
from harness.variables import NAME, escaped

COMPOSE_FILE = "environment/docker-compose.yaml"
# These change nothing that a task can see here.
_IGNORED = {"pull_policy", "restart", "init", "tty", "stdin_open", "labels", "logging", "stop_grace_period"}
_REFUSED = {
    **dict.fromkeys(("privileged", "cap_add", "security_opt", "userns_mode", "sysctls"), "privileges"),
    **dict.fromkeys(("devices", "device_cgroup_rules", "gpus"), "a device"),
    **dict.fromkeys(("pid", "ipc", "uts", "cgroup"), "another's namespace"),
    "network_mode": "the host's or another network",
    "networks": "a network of its own",
    "volumes_from": "a mount from outside its folder",
}
_KEEP_ALIVE = re.compile(r"((/bin/)?(ba)?sh -c )?(sleep infinity|tail -f /dev/null)")
_VARIABLE = re.compile(rf"\$(?:\$|(?P<bare>{NAME})|\{{(?P<name>{NAME})(?:(?P<sign>:?[-?+])(?P<rest>[^{{}}]*))?\}})")
_UNITS = {"h": 3600, "m": 60, "s": 1, "ms": 1e-3, "us": 1e-6}
_DURATION = r"(\d{1,9}(?:\.\d+)?)(ms|us|h|m|s)"


class Unsupported(Exception):
    """Names what the file asks for, for which its task is skipped."""


class _AsWritten(yaml.SafeLoader):
    """Keeps `no`, `1.10` and `22:22` as text, as Compose does."""


for _kind in ("bool", "int", "float", "timestamp"):
    _AsWritten.add_constructor(f"tag:yaml.org,2002:{_kind}", lambda _, node: node.value)


def _in_seconds(duration: object) -> float:
    if not isinstance(duration, str) or not re.fullmatch(f"0|(?:{_DURATION})+", duration):
        raise ValueError("write a duration such as 1m30s")
    return sum(float(number) * _UNITS[unit] for number, unit in re.findall(_DURATION, duration))


Duration = Annotated[float, BeforeValidator(_in_seconds)]


class _Keys(BaseModel):
    model_config = ConfigDict(extra="allow")


class _Health(_Keys):
    test: str | list[str] = []
    interval: Duration = 30
    timeout: Duration = 30
    start_period: Duration = 0
    retries: NonNegativeInt = 3
    disable: bool = False


class _Build(_Keys):
    context: str = "."
    dockerfile: str = "Dockerfile"


class _Mount(_Keys):
    type: str = "volume"
    source: str = ""
    target: str


class _Dependency(_Keys):
    condition: str = "service_started"


class _Service(_Keys):
    image: str | None = None
    build: str | _Build | None = None
    command: str | list[str] | None = None
    entrypoint: str | list[str] | None = None
    environment: dict[str, str | None] | list[str] | None = None
    healthcheck: _Health | None = None
    depends_on: dict[str, _Dependency] | list[str] = []
    expose: list[str] = []
    ports: list[Any] = []  # nothing is published
    volumes: list[str | _Mount] = []
    user: str | None = None
    working_dir: str | None = None


class _File(_Keys):
    version: str | None = None
    name: str | None = None
    services: dict[str, _Service | None] = {}
    volumes: dict[str, _Keys | None] | None = None


@dataclass(frozen=True)
class Compose:
    """Holds the other services, and what the file adds to the model's container."""

    text: str = ""
    services: Mapping[str, Service] = field(default_factory=dict)
    image: str | None = None
    workdir: str | None = None
    env: Mapping[str, str] = field(default_factory=dict)
    volumes: Mapping[str, str] = field(default_factory=dict)


def read_compose(folder: TaskFolder, task_env: Mapping[str, str], build_seconds: float) -> Compose:
    """Raises `Unsupported`, or `UsageError` for a mistake. `task_env` is written as an `Environment`'s is."""
    if not folder.has(COMPOSE_FILE):
        return Compose()
    text, path = folder.text(COMPOSE_FILE, ""), folder.path / COMPOSE_FILE
    try:
        written = _File.model_validate(yaml.load(text, _AsWritten) or {})
        return _Reader(folder, task_env, build_seconds, written).compose(text)
    except (yaml.YAMLError, RecursionError) as error:
        raise UsageError(f"{path} is not valid YAML: {one_line(str(error))}. Correct it there.") from None
    except ValidationError as error:
        raise UsageError(f"{path}: {first_problem(error).replace('Value error, ', '')}. Correct that field.") from None
    except ValueError as error:
        raise UsageError(f"{path}: {one_line(str(error))}. Correct it there.") from None


def _require_known(keys: _Keys, owner: str) -> None:
    asked = [key for key, value in (keys.model_extra or {}).items() if value not in (None, "false", [], {})]
    for key in sorted(asked, key=lambda key: key not in _REFUSED):
        if key in _REFUSED:
            raise Unsupported(f"{_REFUSED[key]} (`{key}` of {owner})")
        if key not in _IGNORED and not key.startswith("x-"):
            raise Unsupported(f"`{one_line(key, 40)}` of {owner}")


@dataclass
class _Reader:
    folder: TaskFolder
    task_env: Mapping[str, str]
    build_seconds: float
    file: _File

    def compose(self, text: str) -> Compose:
        written = {name: one or _Service() for name, one in self.file.services.items()}
        for name, keys in (*written.items(), ("the file", self.file), *(self.file.volumes or {}).items()):
            _require_known(keys or _Keys(), name)
        # A volume that one container has to itself is only a folder of that container.
        sources = [mount.source for one in written.values() for mount in self._mounts(one) if mount.type == "volume"]
        self._shared = {source for source in sources if source and sources.count(source) > 1}
        main = written.pop(MAIN_SERVICE, _Service())
        awaited = {name for one in (main, *written.values()) for name in _healthy_first(one)}
        _require_own_ports(written)
        services = {name: self._service(name, written[name], name in awaited) for name in _in_order(written)}
        try:
            named_services(services)
        except ValueError as error:
            raise Unsupported(f"other services than a cell may have ({error})") from None

        volumes, files = self._volumes_and_files(MAIN_SERVICE, main)
        is_idle = not main.command or _KEEP_ALIVE.fullmatch(" ".join(self._words(main.command)))
        if files or main.entrypoint or main.healthcheck or main.user or not is_idle:
            raise Unsupported("a command, a health check, a user or a mounted file in main")
        if main.build and self._build_folder(MAIN_SERVICE, main.build) != self.folder.build_folder("environment"):
            raise Unsupported("another `build` of main")
        image = None if main.build or "_IMAGE_NAME" in (main.image or "") else main.image and self._text(main.image)
        workdir = main.working_dir and self._text(main.working_dir)
        return Compose(text, services, image, workdir, self._env(main), volumes)

    def _service(self, name: str, written: _Service, is_awaited: bool) -> Service:
        if not (written.build or written.image):
            raise ValueError(f"the service {name} needs `image` or `build`")
        volumes, files = self._volumes_and_files(name, written)
        health_check = self._health_check(written.healthcheck or _Health())
        if not (health_check or written.expose or written.ports or is_awaited):
            health_check = HealthCheck("true")  # it may have no port to wait for
        return Service(
            self._build_folder(name, written.build) if written.build else self._text(written.image or ""),
            command=self._words(written.command or []),
            entrypoint=None if written.entrypoint is None else self._words(written.entrypoint),
            env=self._env(written),
            health_check=health_check,
            files=files,
            volumes=volumes,
            plain_build=True,
            user=written.user and self._text(written.user),
            workdir=written.working_dir and self._text(written.working_dir),
            build_seconds=self.build_seconds,
        )

    def _health_check(self, health: _Health) -> HealthCheck | None:
        kind, *words = ["CMD-SHELL", health.test] if isinstance(health.test, str) else health.test or ["NONE"]
        if health.disable or kind == "NONE":
            return None
        command = shlex.join(self._words(words)) if kind == "CMD" else " ".join(self._words(words))
        # It gets as long as Compose would give it, but is asked more often.
        seconds = health.start_period + health.interval * max(health.retries, 1)
        return HealthCheck(command, seconds=health.timeout or 30, tries=2, start_seconds=seconds)

    def _build_folder(self, name: str, build: str | _Build) -> Path:
        build = _Build(context=build) if isinstance(build, str) else build
        _require_known(build, f"the build of {name}")
        if posixpath.normpath(build.dockerfile) != "Dockerfile":
            raise Unsupported(f"a Dockerfile of another name or folder (in {name})")
        return self.folder.build_folder(self._own_path(self._text(build.context), f"a build of {name}"))

    def _mounts(self, written: _Service) -> list[_Mount]:
        mounts = []
        for mount in written.volumes:
            if isinstance(mount, _Mount):
                source, target, kind = self._text(mount.source), self._text(mount.target), mount.type
            elif re.match(r"\$\{HOST_\w+_PATH\}:\$\{ENV_\w+_PATH\}", mount):
                continue  # an older task's way to ask for /logs
            else:
                source, target = (["", *self._text(mount).split(":")[:2]])[-2:]
                kind = "bind" if source.startswith((".", "/", "~")) else "volume"
            mounts.append(_Mount(type=kind, source=source, target=target))
        return mounts

    def _volumes_and_files(self, name: str, written: _Service) -> tuple[dict[str, str], dict[str, Path]]:
        """A file or folder of the task is copied, so nothing is ever written to the host."""
        volumes: dict[str, str] = {}
        files: dict[str, Path] = {}
        for mount in self._mounts(written):
            if mount.type == "bind":
                own = self._own_path(mount.source, f"a mount in {name}")
                if self.folder.has(own):
                    files[mount.target] = self.folder.require(own, "").relative_to(self.folder.suite)
                for inner, path in self.folder.files(own, filtered=False).items():
                    files[f"{mount.target}/{inner}"] = path
            elif mount.source in volumes:
                raise Unsupported(f"one volume in two places (in {name})")
            elif mount.source in self._shared:
                volumes[mount.source] = mount.target
        return volumes, files

    def _own_path(self, written: str, what: str) -> str:
        """Return a path from the task's folder. In the file, paths start at environment/."""
        path = posixpath.normpath(posixpath.join("environment", written))
        if written.startswith("~") or path.split("/")[0] in ("", ".."):
            raise Unsupported(f"{what} from outside its folder ({one_line(written, 80)})")
        return path

    def _env(self, written: _Service) -> dict[str, str]:
        given = written.environment or {}
        if isinstance(given, list):
            given = {name: value if sign else None for name, sign, value in (one.partition("=") for one in given)}
        for name in given:
            if not re.fullmatch(NAME, name):
                raise Unsupported(f"a variable named {one_line(name, 60)}")
        return {name: self._value(f"${{{name}}}" if value is None else value) for name, value in given.items()}

    def _value(self, text: str) -> str:
        """Rewrite Compose's variables as ours, which the run fills in only as far as it grants them."""

        def rewrite(found: re.Match[str]) -> str:
            name, sign = found["bare"] or found["name"], found["sign"] or ""
            if name is None:
                return "$"
            if "+" in sign:
                raise Unsupported(f"the variable {one_line(found[0], 60)}")
            if name in self.task_env:
                return self.task_env[name]
            return f"${{{name}:-{found['rest']}}}" if "-" in sign else f"${{{name}}}"

        pieces = text.split("$${")
        return escaped("${").join(_VARIABLE.sub(rewrite, piece) for piece in pieces)

    def _text(self, text: str) -> str:
        """Fill in a field that is stored, which therefore gets no variable of the host's."""

        def fill(found: re.Match[str]) -> str:
            name = found["bare"] or found["name"]
            known = {**self.task_env, "CONTEXT_DIR": "."}
            if name is None:
                return "$"
            if name in known and "${" not in known[name]:
                return known[name]
            if "-" not in (found["sign"] or ""):
                raise Unsupported(f"the variable {one_line(name, 60)} outside `environment`")
            return found["rest"]

        return _VARIABLE.sub(fill, text)

    def _words(self, command: str | list[str]) -> list[str]:
        return shlex.split(self._text(command)) if isinstance(command, str) else list(map(self._text, command))


def _healthy_first(service: _Service) -> list[str]:
    conditions = service.depends_on if isinstance(service.depends_on, dict) else {}
    for name, one in conditions.items():
        if one.condition == "service_completed_successfully":
            raise Unsupported(f"a service that runs once ({one_line(name, 60)})")
    return [name for name, one in conditions.items() if one.condition == "service_healthy"]


def _in_order(services: Mapping[str, _Service]) -> list[str]:
    for name, service in services.items():
        if MAIN_SERVICE in service.depends_on:
            raise Unsupported(f"a service that starts after main ({one_line(name, 60)})")
        for other in set(service.depends_on) - services.keys():
            raise ValueError(f"{name} depends on {other}, which is no service")
    return list(graphlib.TopologicalSorter({name: one.depends_on for name, one in services.items()}).static_order())


def _require_own_ports(services: Mapping[str, _Service]) -> None:
    holders: dict[str, str] = {}
    for name, service in services.items():
        for port in (port.removesuffix("/tcp") for port in service.expose):
            if holders.setdefault(port, name) != name:
                raise Unsupported(one_line(f"port {port} in both {holders[port]} and {name}, which share a loopback"))
