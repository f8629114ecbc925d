"""Defines the errors that end a command. Each message names the cause and the fix.

HarnessError
├── NothingToRun   exit 0: `--failed` found no miss
├── UsageError     exit 2: a flag, a name or a file is wrong
└── SetupError     exit 3: nothing could be measured
"""

import difflib
from collections.abc import Iterable


class HarnessError(Exception):
    """Ends a command with a message for the user, and with `exit_status`."""

    exit_status: int


class NothingToRun(HarnessError):
    """Reports that all is well, and that no run is made."""

    exit_status = 0


class UsageError(HarnessError):
    """Reports a flag, a name or a file that is wrong."""

    exit_status = 2


class SetupError(HarnessError):
    """Reports that nothing could be measured."""

    exit_status = 3


def unknown(kind: str, name: str, known: Iterable[str]) -> UsageError:
    choices = list(known)
    if close := difflib.get_close_matches(name.lower(), choices, n=1):
        return UsageError(f"Unknown {kind} {name!r}. Did you mean {close[0]!r}?")
    listed = ", ".join(choices[:30]) + (", ..." if len(choices) > 30 else "")
    return UsageError(f"Unknown {kind} {name!r}. Choose from: {listed or 'nothing'}.")
