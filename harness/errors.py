"""The errors that end a command. Each message names the cause and the fix.

HarnessError
├── UsageError     exit 2: a flag, a name or a file is wrong
└── SetupError     exit 3: nothing could be measured
"""

import difflib
from collections.abc import Iterable


class HarnessError(Exception):
    exit_status: int


class UsageError(HarnessError):
    exit_status = 2


class SetupError(HarnessError):
    exit_status = 3


def unknown(kind: str, name: str, known: Iterable[str]) -> UsageError:
    """The error for a mistyped name, with the nearest one or else the choices."""
    choices = list(known)
    if close := difflib.get_close_matches(name.lower(), choices, n=1):
        return UsageError(f"Unknown {kind} {name!r}. Did you mean {close[0]!r}?")
    listed = ", ".join(choices[:30]) + (", ..." if len(choices) > 30 else "")
    return UsageError(f"Unknown {kind} {name!r}. Choose from: {listed or 'nothing'}.")
