"""Gives a shell in a sealed container of its own, which has no key, no relay and no cell's volume."""

import contextlib
import tarfile
from collections.abc import AsyncIterator

from harness.attempt.environment.shell import Shell
from harness.contract.spec import SUITE_ENVIRONMENTS, WORKSPACE
from harness.contract.workspace import GIT_CONFIG, HOME_WORKSPACE
from harness.sandbox.backend import Backend, ContainerSpec

_UNTIL_STDIN_CLOSES = ("/bin/sh", "-c", "read -r _")
# Modes and links stay as they were: this container holds nothing that a link could reach.
# It prints the PATH that a suite's programs have in a cell.
_PREPARE = f"""
mkdir -p "$1" && head -c "$2" | tar -xpf - -C "$1" || exit
[ -e ~/.gitconfig ] || printf %s "$3" > ~/.gitconfig
printf %s:%s:%s {SUITE_ENVIRONMENTS}/python/bin "$ITS_PATH" /opt/venv/lib/*/site-packages/playwright/driver
"""


@contextlib.asynccontextmanager
async def shell_apart(
    backend: Backend, image: str, folder: str = HOME_WORKSPACE, archive: bytes = bytes(tarfile.RECORDSIZE)
) -> AsyncIterator[Shell]:
    """Give a shell in `folder`, which holds the files of `archive`. The container is removed after the block."""
    spec = ContainerSpec(image, _UNTIL_STDIN_CLOSES, shared_workspace=folder == WORKSPACE, executes_files=True)
    async with backend.start(spec) as container:
        arguments = [folder, str(len(archive)), GIT_CONFIG]
        path = await Shell(container, None).housekeep("copy the workspace", _PREPARE, arguments, archive)
        yield Shell(container, None, folder, {"PATH": path.decode()})
