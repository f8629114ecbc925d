"""Works out what a `uvx` or `npx` entry would fetch, so that it can be installed when the image is built."""

import hashlib
import re
from dataclasses import dataclass
from typing import Literal

from harness.contract.spec import SUITE_ENVIRONMENTS

Installer = Literal["uvx", "npx"]

# Options that change nothing once the package is in the image.
_UVX_FLAGS = ("-q", "--quiet", "--refresh", "--no-cache", "-n", "--isolated", "--native-tls", "--no-progress")
_NPX_FLAGS = ("-y", "--yes", "-q", "--quiet", "-s", "--silent", "--prefer-online", "--prefer-offline", "--")
_NPM_PACKAGE = re.compile(r"(?:@[\w.~-]+/)?\w[\w.~-]*(?:@[^/:\n]+)?")


@dataclass(frozen=True)
class Launch:
    packages: tuple[str, ...]
    command: str
    args: list[str]


def environment_name(packages: tuple[str, ...], installer: Installer = "uvx") -> str:
    return f"{installer}-{hashlib.sha256(repr(packages).encode()).hexdigest()[:8]}"


def uvx_launch(args: list[str]) -> Launch:
    """Read the arguments of `uvx`. Raises `ValueError` for those that an image cannot honour."""
    options, rest = _leading_options("uvx", args, ("--from", "--with", "--python", "-p"), _UVX_FLAGS)
    tool = re.match(r"\w[\w.-]*", rest[0]) if rest else None
    if not tool:
        raise ValueError("uvx is given no package. Name one in its args.")
    for version in options["--python"] + options["-p"]:
        if version not in ("3", "3.11"):
            raise ValueError(f"a cell has Python 3.11, not {version}. Leave out uvx's --python.")
    main = [re.sub(r"@(?=\d)", "==", one.removesuffix("@latest")) for one in options["--from"] or rest[:1]]
    packages = (*main, *options["--with"])
    return Launch(packages, f"{SUITE_ENVIRONMENTS}/{environment_name(packages)}/bin/{tool[0]}", rest[1:])


def npx_launch(args: list[str]) -> Launch:
    """Read the arguments of `npx`. Raises `ValueError` for those that an image cannot honour."""
    options, rest = _leading_options("npx", args, ("--package", "-p"), _NPX_FLAGS)
    if not rest:
        raise ValueError("npx is given no package. Name one in its args.")
    named = options["--package"] + options["-p"]
    packages = tuple(sorted(named) or rest[:1])
    for package in packages:
        if not _NPM_PACKAGE.fullmatch(package):
            raise ValueError(
                f"{package!r} is not the name of a package in an npm registry. "
                "Put a package of your own in fixtures/, and start it with node."
            )
    folder = f"{SUITE_ENVIRONMENTS}/{environment_name(packages, 'npx')}"
    # Only the installed package says what its command is called, so the build links that one as `main`.
    return Launch(packages, f"{folder}/bin/{rest[0]}" if named else f"{folder}/main", rest[1:])


def _leading_options(
    program: str, args: list[str], with_value: tuple[str, ...], ignored: tuple[str, ...]
) -> tuple[dict[str, list[str]], list[str]]:
    options: dict[str, list[str]] = {option: [] for option in with_value}
    rest = list(args)
    while rest and rest[0].startswith("-"):
        option, equals, value = rest.pop(0).partition("=")
        if option in options and (equals or rest):
            options[option].append(value if equals else rest.pop(0))
        elif option not in ignored:
            raise ValueError(f"{program}'s option {option} is not supported. Use only {' and '.join(with_value[:2])}.")
    return options, rest
