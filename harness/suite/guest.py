"""Gives a suite's code a time limit, and says where it broke."""

import inspect
import math
import os
import signal
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from harness.errors import UsageError
from harness.paths import PACKAGE
from harness.text import one_line

LIMIT_VARIABLE = "CONCH_EVAL_CODE_SECONDS"
DEFAULT_SECONDS = 60.0


class TookTooLong(BaseException):
    """Interrupts a suite's code. It is no `Exception`, so that the code's own handlers let it through."""

    def __init__(self) -> None:
        super().__init__(
            f"it was still running after {limit_seconds():g} s; make it quicker, or raise {LIMIT_VARIABLE}"
        )


def limit_seconds() -> float:
    try:
        seconds = float(os.environ.get(LIMIT_VARIABLE, "").strip() or DEFAULT_SECONDS)
    except ValueError:
        seconds = math.nan
    if not 0 < seconds <= 86_400:
        raise UsageError(f"{LIMIT_VARIABLE} takes a number of seconds up to a day's, such as 60.")
    return seconds


@contextmanager
def time_limit() -> Iterator[None]:
    """Raise `TookTooLong` in the block at the limit. Only the main thread can be interrupted."""

    def interrupt(*_: object) -> None:
        raise TookTooLong

    seconds = limit_seconds()
    if threading.current_thread() is not threading.main_thread() or signal.getitimer(signal.ITIMER_REAL)[0]:
        yield  # a timer that is already set is an outer limit, or the calling program's own
        return
    before = signal.signal(signal.SIGALRM, interrupt)
    signal.setitimer(signal.ITIMER_REAL, seconds, 1)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)


@contextmanager
def guarded(explain: Callable[[BaseException], str]) -> Iterator[None]:
    """Run a suite's code within the time limit, and turn whatever it raises, even an exit, into a `UsageError`."""
    try:
        with time_limit():
            yield
    except KeyboardInterrupt:
        raise
    except BaseException as error:
        raise UsageError(explain(error)) from None


def where_it_broke(error: BaseException, called: object = None, *, private: bool = False) -> str:
    """Word an error in a suite's code as one line, with its file and line.

    The function `called` is blamed if none of that code was running. A `private` error's message is left out.
    """
    if isinstance(error, SyntaxError):
        place = f"{error.filename}:{error.lineno}"
    else:
        place = place_in(traceback.extract_tb(error.__traceback__), called)
    message = "" if private else f": {one_line(str(error))}"
    return f"{place}: {type(error).__name__}{message}"


def place_in(frames: traceback.StackSummary, called: object = None) -> str:
    """Return the last line that ran in the file where our code handed over to the suite's."""
    theirs = [frame for frame in frames if not _is_ours(frame.filename)]
    if theirs:
        last = [frame for frame in theirs if frame.filename == theirs[0].filename][-1]
        return f"{last.filename}:{last.lineno}"
    if inspect.isfunction(called):
        return f"{called.__code__.co_filename}:{called.__code__.co_firstlineno}"
    return f"{frames[-1].filename}:{frames[-1].lineno}" if frames else "an unknown place"


def _is_ours(filename: str) -> bool:
    path = Path(filename)
    if filename.startswith("<") or path.name == "runpy.py":
        return True
    return path.is_relative_to(PACKAGE) and not path.is_relative_to(PACKAGE / "bundled")
