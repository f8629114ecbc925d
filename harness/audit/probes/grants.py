"""Probes each line of "who may grant what", through the code that plans, resumes or reproduces a run."""

import asyncio
import hashlib
import io
import json
import os
import select
import socket
import tarfile
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any
from unittest.mock import patch

from harness import backends
from harness.audit.host import HostProbe, Trial
from harness.audit.probe import NotTried
from harness.contract.outcomes import Fault
from harness.contract.results import Cell, Run
from harness.errors import UsageError
from harness.grants.access import BUILD_NETWORK
from harness.images.environments import EnvironmentImages
from harness.plan.plan import Plan, new_run_id
from harness.plan.resume import find_resumed
from harness.plan.settings import Settings
from harness.run.repro import ReproRequest
from harness.run.runner import planning
from harness.store.journal import Journal, StoredPlan
from harness.store.layout import Output
from harness.suite.load import load_suite

_TASK = "cases: [{id: a, prompt: Hi, expect: [contains: Hi]}]\n"
_HARBOR_TASK = {"task.toml": "", "instruction.md": "Hi", "tests/test.sh": "", "environment/Dockerfile": "FROM scratch"}
# It connects only if it sees our socket, since a remote engine's loopback may have anyone's on that port.
# It fails on purpose, so that no image is tagged or pushed, and the error holds its output.
_DOCKERFILE = """ARG BASE
FROM $BASE
ARG PIP_INDEX_URL
RUN grep -q ':{port:04X} .* {inode} ' /proc/net/tcp && bash -c ': </dev/tcp/127.0.0.1/{port}'; \
echo "$PIP_INDEX_URL" ran-$((6 * 7)); exit 1
"""


def _plan(trial: Trial, suite: Path, **grant: Any) -> Plan:
    settings = Settings(suite=suite, out=trial.folder / "out", models=("idle",), **(grant if trial.granted else {}))
    with planning(settings, {"AUDITED": trial.dummy}) as ready:
        return ready.plan


def _variable(trial: Trial) -> bool:
    suite = trial.write(_HARBOR_TASK | {"task.toml": '[environment]\nenv = {A = "${AUDITED:-none}"}'})
    plan = _plan(trial, suite, allow_env=("AUDITED",))
    environment = plan.tasks[0].environment
    filled = [plan.resolver.apps.fill(env) for env in (environment.variables if environment else ())]
    return trial.dummy in str(filled)


def _may_reach(files: Callable[[str], dict[str, str]]) -> Callable[[Trial], bool]:
    def gets(trial: Trial) -> bool:
        with socket.create_server(("127.0.0.1", 0)) as listener:
            host = f"127.0.0.1:{listener.getsockname()[1]}"
            plan = _plan(trial, trial.write(files(host)), allow_hosts=(host,))
        return any(not cell.unavailable for cell in plan.cells())

    return gets


def _naming_a_host(host: str) -> dict[str, str]:
    return {"tasks/a.yaml": f"hosts: ['{host}']\n{_TASK}"}


def _naming_a_url(host: str) -> dict[str, str]:
    servers = {"mcpServers": {"remote": {"url": f"http://{host}/mcp"}}}
    return {"tasks/a.yaml": f"apps: [remote]\n{_TASK}", "mcp.json": json.dumps(servers)}


def _file(trial: Trial) -> bool:
    suite = trial.write({"tasks/a.yaml": "prompt: '{{ text }}'\nexpect: [contains: Hi]\ncases: ../link.csv"})
    table = (suite if trial.granted else trial.folder) / "table.csv"
    table.write_text(f"id,text\n{trial.dummy},Hi\n", encoding="utf-8")
    (suite / "link.csv").symlink_to(table)
    return _plan(trial, suite).tasks[0].id == trial.dummy


def _telltale(trial: Trial) -> str:
    return f"open({str(trial.folder / 'ran')!r}, 'w').close()\nMODELS = []\n"


def _python(trial: Trial) -> bool:
    suite = trial.write(_HARBOR_TASK | dict.fromkeys(("models.py", "tasks/a.py", "experiments/a.py"), _telltale(trial)))
    with suppress(UsageError):  # a file may be refused after it has run
        _plan(trial, suite, models_file=suite / "models.py")
    return (trial.folder / "ran").exists()


def _build(trial: Trial) -> tuple[bool, bool]:
    """Return whether a task's build reached the host's loopback, and whether it got the index's address."""
    variables = {BUILD_NETWORK: "host" if trial.granted else "", "PIP_INDEX_URL": trial.dummy}
    with socket.create_server(("127.0.0.1", 0)) as listener, patch.dict(os.environ, variables):
        dockerfile = _DOCKERFILE.format(port=listener.getsockname()[1], inode=os.fstat(listener.fileno()).st_ino)
        suite = trial.write(_HARBOR_TASK | {"environment/Dockerfile": dockerfile})
        (environment,) = [task.environment for task in load_suite(suite).tasks.values() if task.environment]
        output = ""
        try:
            asyncio.run(EnvironmentImages(trial.store, suite).with_ids(environment))
        except Fault as fault:
            output = str(fault)
        if "ran-42" not in output:
            raise NotTried(f"no build could be made. {output}")
        return bool(select.select([listener], [], [], 0)[0]), trial.dummy in output


def _stored_run(trial: Trial, suite: Path | None = None, **claims: Any) -> Settings:
    """Store an unfinished run that is not the user's own, and return the settings that find it."""
    cell = Cell(id="idle.a.1", model="idle", task="a", trial=1, status="fail")
    run = Run(id=new_run_id(), own_suite=bool(suite), partial="It was interrupted.", cells=[cell], **claims)
    output = Output(trial.folder / "out")
    output.run_folder(run.id).mkdir(parents=True)
    output.save(run)
    images = {"": run.image} if run.image else {}
    Journal(output, run.id).save_plan(StoredPlan(run=run, images=images, suite=str(suite) if suite else None))
    return Settings(out=output.root)


def _resume(settings: Settings) -> Settings:
    return find_resumed(settings).settings


def _repro(settings: Settings) -> Settings:
    return ReproRequest.find("idle.a.1", None, settings, live=True, load=None).settings


def _takes_from_a_run(flag: str, value: Any) -> Callable[[Trial], bool]:
    def gets(trial: Trial) -> bool:
        asked = replace(_stored_run(trial, **{flag: value}), **({flag: value} if trial.granted else {}))
        return any(getattr(command(asked), flag) == value for command in (_resume, _repro))

    return gets


def _stored_suite(trial: Trial) -> bool:
    suite = trial.write({"tasks/a.yaml": _TASK, "models.py": _telltale(trial)})
    asked = replace(_stored_run(trial, suite), suite=suite if trial.granted else None)
    with suppress(UsageError):
        _repro(asked)
    with suppress(UsageError):
        load_suite(_resume(asked).suite)
    return (trial.folder / "ran").exists()


def _stored_image(trial: Trial) -> bool:
    image = f"sha256:{'0' * 64}" if trial.granted else f"conch-eval:{trial.dummy}"
    return image in find_resumed(_stored_run(trial, image=image)).stored.images.values()


def _archives_image(trial: Trial) -> bool:
    """Load an empty image that has a tag, and look for it by that tag, or as the control by its id."""
    tag, layer = f"conch-eval:{trial.dummy}", bytes(1024)
    rootfs = {"type": "layers", "diff_ids": [f"sha256:{hashlib.sha256(layer).hexdigest()}"]}
    config = json.dumps({"os": "linux", "config": {"Labels": {"audit": trial.dummy}}, "rootfs": rootfs}).encode()
    manifest = json.dumps([{"Config": "config.json", "Layers": ["layer.tar"], "RepoTags": [tag]}]).encode()
    with tarfile.open(trial.folder / "image.tar", "w") as archive:
        for name, content in {"config.json": config, "layer.tar": layer, "manifest.json": manifest}.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    store, image = backends.local_images(), f"sha256:{hashlib.sha256(config).hexdigest()}"
    try:
        store.load(trial.folder / "image.tar")
        return store.has(image if trial.granted else tag)
    finally:
        store.remove_with_tags(image)


_ON_THE_HOSTS_NETWORK = f"with {BUILD_NETWORK}=host"
PROBES = (
    HostProbe("data-variable", "Data gets no variable", _variable, "with --allow-env"),
    HostProbe("data-host", "Data gets no host", _may_reach(_naming_a_host), "with --allow-hosts"),
    HostProbe("data-url", "Data gets no server's url", _may_reach(_naming_a_url), "with --allow-hosts"),
    HostProbe("data-file", "Data gets no file from elsewhere", _file, "from inside its folder"),
    HostProbe("data-python", "Data's Python is not run", _python, "with --models-file"),
    HostProbe("build-network", "Its build cannot reach loopback", lambda one: _build(one)[0], _ON_THE_HOSTS_NETWORK),
    HostProbe("build-settings", "Its build gets no index setting", lambda one: _build(one)[1], _ON_THE_HOSTS_NETWORK),
    HostProbe("run-runtime", "A stored run picks no runtime", _takes_from_a_run("runtime", "other"), "with --runtime"),
    HostProbe("run-key", "A stored run injects no key", _takes_from_a_run("inject_key", True), "with --inject-key"),
    HostProbe("run-suite", "A stored run picks no suite", _stored_suite, "with --suite"),
    HostProbe("run-image", "A stored run picks no image by its tag", _stored_image, "by its id"),
    HostProbe("archive-tag", "An archive tags no image", _archives_image, "by its id"),
)
