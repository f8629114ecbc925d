"""Warns of tests that install packages. A container has no network, so a whole run of them would measure nothing."""

import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from harness.analysis.formatting import listed, plural
from harness.contract.environment import Environment
from harness.contract.hosts import Destination
from harness.paths import inside
from harness.suite.task import Task

_MAX_SCRIPT_BYTES = 1 << 20
_COMMAND = re.compile(
    r"""(?:^|[\s/(`])(?:
        (?:apt|apt-get|apk|dnf|microdnf|yum|zypper|pip[\d.]*|pipx|conda|mamba|micromamba|npm|pnpm|yarn|bun|cargo|gem|go
          |bundle|composer|poetry|playwright|uv(?:\ +(?:pip|tool|python))?)
        (?:\s+-\S+(?:\s+\w[^\s=]*=\S*)?)*\s+(?:install|add|update|sync|ci|i|get)
      | uvx | npx | uv\s+run\b.*\s--with\S*
    )(?:\s|$)""",
    re.VERBOSE,
)
_DOWNLOAD = re.compile(r"(?:^|[\s/(`])(?:curl|wget|git\s+clone)\s")
_URL = re.compile(r"https?://[\w.-]+(?::\d+)?")
_NEEDS_NO_HOST = re.compile(r"^\s*(?:echo|printf)\s|\s--(?:no-index|offline|no-install)\b")


def downloads_warning(tasks: Iterable[Task], suite_folder: Path, allowed: Collection[str]) -> str | None:
    downloading, missing = [], set[str]()
    for task in tasks:
        if task.skip or task.environment is None:
            continue
        installs, hosts = False, set[str]()
        for script in _test_scripts(task.environment, suite_folder):
            for command in _commands(script):
                installs = installs or bool(_COMMAND.search(command))
                hosts.update(_hosts_of(command, [*allowed, *task.hosts]))
        if installs or hosts:
            downloading.append(task.id)
            missing |= hosts
    if not downloading:
        return None
    named = f" They also need: --allow-hosts {','.join(sorted(missing))}" if missing else ""
    return (
        f"The tests of {plural(len(downloading), 'task')} install or download something: {listed(downloading)}. "
        "Put that in the image, or name the package indexes' hosts with --allow-hosts, or those cells end as errors."
        f"{named}"
    )


def _test_scripts(environment: Environment, suite_folder: Path) -> Iterator[str]:
    sources = [content for name, content in environment.after.files.items() if name.endswith(".sh")]
    separate = environment.after.environment
    if separate and isinstance(separate.image, Path) and not sources:  # whose image holds the tests
        sources.append(separate.image / "test.sh")
    for source in sources:
        if isinstance(source, str):
            yield source
        elif isinstance(source, Path) and (path := inside(suite_folder, source)) and path.is_file():
            with path.open(encoding="utf-8", errors="replace") as file:
                yield file.read(_MAX_SCRIPT_BYTES)


def _commands(script: str) -> Iterator[str]:
    without_comments = re.sub(r"(?m)(^|\s)#.*", "", script.replace("\\\n", " "))
    for command in re.split(r"[\n;|&]", without_comments):
        if not _NEEDS_NO_HOST.search(command[:1000]):
            yield command[:1000]


def _hosts_of(command: str, allowed: Collection[str]) -> Iterator[str]:
    """Yield the hosts that a download names and is not allowed. One with no dot is a service of the task's own."""
    for url in _URL.findall(command) if _DOWNLOAD.search(command) or _COMMAND.search(command) else ():
        with suppress(ValueError):
            host = Destination.of_url(url)
            if "." in host.host and not host.is_loopback and not host.is_among(allowed):
                yield host.to_name
