"""Refuses a plan that would put a key in a container, an image or the output folder."""

import contextlib
from pathlib import Path

from harness.contract.environment import Environment, Services
from harness.contract.outcomes import Fault
from harness.errors import UsageError
from harness.images.contents import folder_files, requirement_files
from harness.images.context import read_build_folder
from harness.plan.plan import Plan
from harness.suite.attachments import with_attachments
from harness.suite.files import MAX_COPY_BYTES, containers, file_sets, read_files
from harness.suite.keys import Keys, refuse_keys, refuse_keys_in_file


def refuse_leaks(plan: Plan) -> None:
    """Raise `UsageError` for the first thing that holds a key. Each cell checks its own spec again as it starts."""
    suite, apps, keys = plan.suite, plan.resolver.apps, plan.resolver.keys
    if not keys:
        return
    servers: set[str] = set()
    seen: set[Path] = set()  # many tasks may name one folder
    for task in plan.tasks:
        owner = f"The task {task.id}"
        refuse_keys(keys, owner, [task.info, {"skip": task.skip, "hosts": task.hosts}])
        if task.skip:
            continue
        script = task.script_for(plan.seed, 1)
        servers.update(script.apps)
        paths = {name: path for name, path in script.files.items() if isinstance(path, Path) and path not in seen}
        seen.update(paths.values())
        refuse_keys(keys, owner, [script, {"files": read_files(paths, suite.folder).contents}])
        refuse_keys(keys, owner, {"attach": with_attachments(script, suite.folder)[1]})
        refuse_leaks_of_environment(keys, owner, task.environment, task.services, suite.folder)
    for model in plan.models:
        # These two may hold a key, and stay on the host.
        fields: dict[str, object] = vars(model.row) | {"headers": {}, "base_url": None}
        refuse_keys(keys, f"The row {model.name}", [fields, model.variant])
        servers.update(model.variant.apps.values() if model.variant else ())
        if model.row.agent and isinstance(model.row.agent.image, Path):
            _refuse_in_build(keys, suite.folder / model.row.agent.image / "Dockerfile")
    for name in sorted(servers & suite.servers.keys()):
        server = suite.servers[name]
        refuse_keys(keys, f"The server {name}", [server.app, server.remote, {"env": apps.env(name)}])
    refuse_keys(keys, f"The folder {suite.image_folder / 'fixtures'}", folder_files(suite.image_folder / "fixtures"))
    refuse_keys(keys, "The image's list of packages", requirement_files(suite))
    _refuse_in_build(keys, suite.image_folder / "image/fragment.Dockerfile")


def refuse_leaks_of_environment(
    keys: Keys, owner: str, environment: Environment | None, services: Services, suite_folder: Path
) -> None:
    """Search the fields of a task's containers, the files that they name and the folders that are built for it."""
    refuse_keys(keys, owner, {"environment": environment, "services": services})
    for one in containers(environment, services) if keys else ():
        for files in file_sets(one):
            with contextlib.suppress(Fault):  # what cannot be read is not sent, and its cell says so
                refuse_keys(keys, owner, {"environment": read_files(files, suite_folder, MAX_COPY_BYTES).contents})
        if isinstance(one.image, Path):
            _refuse_in_build(keys, suite_folder / one.image / "Dockerfile", plain=one.plain_build)


def _refuse_in_build(keys: Keys, dockerfile: Path, *, plain: bool = False) -> None:
    if not dockerfile.is_file():
        return
    try:
        names = read_build_folder(dockerfile.parent, dockerfile.name, plain=plain).names
    except (OSError, UsageError):  # the build reports that, which costs only its own task
        return
    for path in (dockerfile.resolve(), *(dockerfile.parent / name for name in names)):
        with contextlib.suppress(OSError):
            refuse_keys_in_file(keys, path)
