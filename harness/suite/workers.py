"""Runs a suite's scripts, checks, evaluators and solutions in processes of their own.

That code may raise anything, exit, or never return, and a loop in a regular expression would hold up every thread.
So one process is forked when the suite has been loaded, before the run opens any socket or lock. It forks a worker
whenever all the others are busy. A worker already has the suite's functions, so only arguments and results travel.
"""

import contextlib
import gc
import math
import os
import signal
import socket
import sys
import threading
import traceback
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from multiprocessing.connection import Connection
from random import Random
from types import FrameType
from typing import Any, NoReturn

from harness.checks.check import Miss, NotMeasured, PartnerMiss
from harness.contract.outcomes import Fault
from harness.contract.record import Record
from harness.contract.spec import Script
from harness.suite.experiment import Experiment
from harness.suite.guest import TookTooLong, limit_seconds, place_in, where_it_broke
from harness.suite.solving import Calling, Stuck
from harness.suite.task import Task
from harness.text import one_line

GRACE_SECONDS = 3.0  # past the limit, for a worker to say where it was
# Hundreds of cells may start or end together, and would each fork a worker for a call of a millisecond.
QUICK_CALLS = 4  # at once
QUICK_SECONDS = 0.1  # after which a call no longer counts among those, so that a slow one holds up no other
# The fields of a `Task` that are the suite's code, and what a message calls each.
_PARTS = {"script": "script", "check": "check", "score": "evaluator", "solve": "solution", "reward": "reward"}


class Workers:
    """Calls the functions of some tasks in worker processes. Close it to end them all."""

    def __init__(self, tasks: Iterable[Task]) -> None:
        self._tasks = {id(task): task for task in tasks}
        self._seconds = limit_seconds()
        self._idle: list[tuple[Connection, int]] = []  # each worker's connection and process id
        self._quick_calls = threading.Semaphore(QUICK_CALLS)
        self._control, theirs = socket.socketpair()
        for stream in (sys.stdout, sys.stderr):  # or a worker that prints would repeat what is still buffered
            with contextlib.suppress(OSError):
                stream.flush()
        self._parent = os.fork()
        if self._parent == 0:
            self._control.close()
            _fork_workers(theirs, self._tasks)
        theirs.close()

    def close(self) -> None:
        """End every worker, busy or not."""
        with contextlib.suppress(OSError):
            self._control.shutdown(socket.SHUT_RDWR)
        self._control.close()
        for connection, _ in self._idle:
            connection.close()
        os.waitpid(self._parent, 0)

    def guard(self, task: Task) -> Task:
        """Return the task with functions that run in a worker. However that code breaks, they raise `Fault`."""
        calls: dict[str, Any] = {part: partial(self._call, task, part) for part in _PARTS if getattr(task, part)}
        return replace(task, **calls, rates=(), evaluate=None)

    def _call(self, task: Task, part: str, argument: object) -> Any:
        problem = "ended its process"
        with contextlib.ExitStack() as quick_call:
            quick_call.enter_context(self._quick_calls)
            try:
                connection, process = self._idle.pop()
            except IndexError:
                connection, process = self._new_worker()
            with contextlib.suppress(EOFError, OSError):
                connection.send((id(task), part, argument))
                if not connection.poll(QUICK_SECONDS):
                    quick_call.close()
                if connection.poll(self._seconds + GRACE_SECONDS):
                    kind, value = connection.recv()
                    if kind != "hung":
                        self._idle.append((connection, process))
                    return _unpack(kind, value)
                problem = f"was stopped: {TookTooLong()}"
                os.kill(process, signal.SIGKILL)
        connection.close()
        place = place_in(traceback.StackSummary(), _suite_function(task, part))
        raise Fault("task-crash", f"The {_PARTS[part]} at {place} {problem}.")

    def _new_worker(self) -> tuple[Connection, int]:
        ours, theirs = socket.socketpair()
        try:
            with theirs:
                socket.send_fds(self._control, [b"+"], [theirs.fileno()])
            connection = Connection(ours.detach())
            return connection, connection.recv()
        except (EOFError, OSError):
            raise Fault("harness-crash", "No process could be started for the suite's code.") from None


def _unpack(kind: str, value: Any) -> Any:
    match kind:
        case "returned":
            return value
        case "missed":
            raise Miss(value)
        case "partner missed":
            raise PartnerMiss(value)
        case "not measured":
            raise Fault("not-measured", one_line(value, 600))
        case "calling":
            raise Calling(value)
    raise Fault("task-crash", value)


def _suite_function(task: Task, part: str) -> object:
    """Return the suite's own function, which for an evaluator is inside one of ours."""
    function = getattr(task, part)
    experiment = getattr(function, "__self__", None)  # an item's check and score are methods of its experiment
    if isinstance(experiment, Experiment):
        return experiment.evaluate
    return task.evaluate if part == "score" and task.evaluate else function


def _fork_workers(control: socket.socket, tasks: dict[int, Task]) -> NoReturn:
    """Fork a worker for each connection that arrives, and take them all along when the controller goes."""
    try:
        os.setsid()  # Ctrl-C is for the controller alone
        gc.freeze()  # a worker's collector would write to, and so copy, every page that it shares with the controller
        signal.set_wakeup_fd(-1)
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # so that a worker that has ended leaves nothing to wait for
        while descriptors := socket.recv_fds(control, 1, 1)[1]:
            if os.fork() == 0:
                control.close()
                _work(Connection(descriptors[0]), tasks)
            os.close(descriptors[0])
    finally:
        with contextlib.suppress(OSError):
            os.killpg(os.getpid(), signal.SIGKILL)
        os._exit(0)


def _work(connection: Connection, tasks: dict[int, Task]) -> NoReturn:
    try:
        os.set_inheritable(connection.fileno(), False)  # a check may start programs of its own
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        connection.send(os.getpid())
        while True:
            key, part, argument = connection.recv()
            signal.signal(signal.SIGALRM, partial(_report_hang, connection, tasks[key], part))
            signal.setitimer(signal.ITIMER_REAL, limit_seconds())
            reply = _run(tasks[key], part, argument)
            signal.setitimer(signal.ITIMER_REAL, 0)
            with contextlib.suppress(OSError):
                sys.stdout.flush()
            connection.send(reply)
    finally:
        os._exit(0)


def _report_hang(connection: Connection, task: Task, part: str, number: int, frame: FrameType | None) -> NoReturn:
    """Say where the code was, and exit. An exception could be caught by the very loop that hangs."""
    frames = traceback.extract_stack(frame)
    start = max(index for index, entry in enumerate(frames) if entry.filename == __file__)
    place = place_in(traceback.StackSummary.from_list(frames[start:]), _suite_function(task, part))
    connection.send(("hung", f"The {_PARTS[part]} was stopped at {place}: {TookTooLong()}."))
    os._exit(0)


def _run(task: Task, part: str, argument: Any) -> tuple[str, Any]:
    function = getattr(task, part)
    try:
        return "returned", _CALLS[part](function, argument)
    except BaseException as error:
        if part == "check" and isinstance(error, Miss | PartnerMiss):
            return "missed" if isinstance(error, Miss) else "partner missed", str(error)
        if part in ("check", "reward") and isinstance(error, NotMeasured):
            return "not measured", str(error)
        if part == "solve" and isinstance(error, Calling):
            return "calling", error.calls
        where = where_it_broke(error, _suite_function(task, part))
        if part == "solve" and isinstance(error, Stuck):
            # Like a model, it says that it is lost, and the check fails it.
            return "returned", f"I am stuck at {where}"
        advice = " To fail the model, raise Miss." if part == "check" and isinstance(error, AssertionError) else ""
        return "broke", f"The {_PARTS[part]} raised an error at {where}{advice}"


def _draw_script(script: Callable[[Random], object], random: Random) -> Script:
    drawn = script(random)
    if not isinstance(drawn, Script):
        raise TypeError(f"it must return a Script, not {type(drawn).__name__}")
    drawn.model_dump_json()  # it will be stored
    return drawn


def _check(check: Callable[[Record], object], record: Record) -> None:
    returned = check(record)
    # A check that returns False or a reason, and does not raise, would otherwise always pass.
    if returned is not None:
        raise TypeError(f"The check returned {one_line(repr(returned), 60)}; it must raise Miss.")


def _reward(reward: Callable[[Record], float], record: Record) -> float:
    value = float(reward(record))
    if not math.isfinite(value):
        raise ValueError(f"it must be a finite number, not {value}")
    return value


_CALLS: dict[str, Callable[[Any, Any], Any]] = {
    "script": _draw_script,
    "check": _check,
    "reward": _reward,
    "score": lambda score, record: dict(score(record)),
    "solve": lambda solve, chat: str(solve(chat)),
}
