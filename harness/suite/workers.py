"""Runs a suite's scripts, checks, evaluators and solutions in processes of their own.

That code may raise anything, exit, or never return, and a loop in a regular expression would hold up every thread.
So one process is forked when the suite has been loaded, before the run opens any socket or lock. It forks a worker
whenever all the others are busy. A worker already has the suite's functions, so only arguments and results travel.
"""

import contextlib
import gc
import os
import signal
import socket
import sys
import threading
import traceback
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from multiprocessing.connection import Connection
from random import Random
from types import FrameType
from typing import Any, NoReturn

from harness.checks.check import Check, Findings, NotMeasured, Part, PartnerMiss
from harness.contract.outcomes import Fault
from harness.contract.record import Record
from harness.contract.spec import Script
from harness.suite.guest import TookTooLong, limit_seconds, place_in, where_it_broke
from harness.suite.solving import Calling, Stuck
from harness.suite.task import Task
from harness.text import one_line

GRACE_SECONDS = 3.0  # past the limit, for a worker to say where it was
# Hundreds of cells may start or end together, and would each fork a worker for a call of a millisecond.
QUICK_CALLS = 4  # at once
QUICK_SECONDS = 0.1  # after which a call no longer counts among those, so that a slow one holds up no other

_PARTS = {"solution": "solve", "scripted user": "user_says"}  # that a control plays, with the field of each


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
        with contextlib.suppress(OSError):
            self._control.shutdown(socket.SHUT_RDWR)
        self._control.close()
        for connection, _ in self._idle:
            connection.close()
        os.waitpid(self._parent, 0)

    def guard(self, task: Task) -> Task:
        """Return the task with functions that run in a worker. However that code breaks, they raise `Fault`."""
        call = partial(self._call, task)
        solve = partial(call, "solution") if task.solve else None
        says = partial(call, "scripted user") if callable(task.user_says) else task.user_says
        whole = task.whole_check
        check = _CheckInWorker(call=partial(call, "check"), has_reward=whole.has_reward, needs_judge=whole.needs_judge)
        script = partial(_draw, task, call)
        return replace(
            task,
            script=script,
            solve=solve,
            user_says=says,
            check=check,
            rates=(),
            evaluate=None,
            reward=None,
            rubrics=(),
        )

    def _call(self, task: Task, job: str, argument: object) -> Any:
        problem, running = "ended its process", f"The {job}"
        with contextlib.ExitStack() as quick_call:
            quick_call.enter_context(self._quick_calls)
            try:
                connection, process = self._idle.pop()
            except IndexError:
                connection, process = self._new_worker()
            with contextlib.suppress(EOFError, OSError):
                connection.send((id(task), job, argument))
                while True:
                    if not connection.poll(QUICK_SECONDS):
                        quick_call.close()
                    if not connection.poll(self._seconds + GRACE_SECONDS):
                        break
                    kind, value = connection.recv()
                    if kind == "running":
                        running = value
                        continue
                    if kind != "hung":
                        self._idle.append((connection, process))
                    return _unpack(kind, value)
                problem = f"was stopped: {TookTooLong()}"
                os.kill(process, signal.SIGKILL)
        connection.close()
        raise Fault("task-crash", f"{running} {problem}.")

    def _new_worker(self) -> tuple[Connection, int]:
        ours, theirs = socket.socketpair()
        try:
            with theirs:
                socket.send_fds(self._control, [b"+"], [theirs.fileno()])
            connection = Connection(ours.detach())
            return connection, connection.recv()
        except (EOFError, OSError):
            raise Fault("harness-crash", "No process could be started for the suite's code.") from None


@dataclass(frozen=True, kw_only=True)
class _CheckInWorker(Check):
    call: Callable[[tuple[Record, bool]], Findings]

    def run(self, record: Record, *, decide: bool = True, before: Callable[[Part], None] | None = None) -> Findings:
        return self.call((record, decide))


def _draw(task: Task, call: Callable[[str, Random], tuple[Script, Any]], random: Random) -> Script:
    if task.origin.fixed_script:  # which runs none of the suite's code
        with contextlib.suppress(Exception):  # a worker meets it again, and says where
            return task.script(random)
    script, state = call("script", random)
    random.setstate(state)  # as if it had been drawn here, so that the caller can tell whether it used any values
    return script


def _unpack(kind: str, value: Any) -> Any:
    match kind:
        case "returned":
            return value
        case "partner missed":
            raise PartnerMiss(value)
        case "not measured":
            raise Fault("not-measured", one_line(value, 600))
        case "calling":
            raise Calling(value)
    raise Fault("task-crash", value)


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
            key, job, argument = connection.recv()
            reply = _Job(connection, job).run(tasks[key], argument)
            signal.setitimer(signal.ITIMER_REAL, 0)
            with contextlib.suppress(OSError):
                sys.stdout.flush()
            connection.send(reply)
    finally:
        os._exit(0)


@dataclass
class _Job:
    """Runs one call in a worker, and keeps track of which of the suite's functions to blame."""

    connection: Connection
    noun: str
    function: object = None

    def run(self, task: Task, argument: Any) -> tuple[str, Any]:
        job = self.noun
        signal.signal(signal.SIGALRM, self._report_hang)
        try:
            return "returned", self._result(task, argument)
        except BaseException as error:
            if job == "check" and isinstance(error, PartnerMiss | NotMeasured):
                return "partner missed" if isinstance(error, PartnerMiss) else "not measured", str(error)
            if job in _PARTS and isinstance(error, Calling):
                return "calling", error.calls
            where = where_it_broke(error, self.function)
            if job == "solution" and isinstance(error, Stuck):
                # Like a model, it says that it is lost, and the check fails it.
                return "returned", f"I am stuck at {where}"
            asserted = self.noun == "check" and isinstance(error, AssertionError)
            advice = " To fail the model, raise Miss." if asserted else ""
            return "broke", f"The {self.noun} raised an error at {where}{advice}"

    def _result(self, task: Task, argument: Any) -> Any:
        if self.noun == "check":
            record, decide = argument
            return task.whole_check.run(
                record, decide=decide, before=lambda part: self._start(part.noun, part.function)
            )
        if self.noun in _PARTS:
            play = getattr(task, _PARTS[self.noun])
            self._start(self.noun, play)
            return str(play(argument))
        self._start(self.noun, task.script)
        script = task.script(argument)
        if not isinstance(script, Script):
            raise TypeError(f"it must return a Script, not {type(script).__name__}")
        script.model_dump_json()  # it will be stored
        return script, argument.getstate()

    def _start(self, noun: str, function: object) -> None:
        """Give a function its time, and name it first, since a process that has gone cannot say where it was."""
        self.noun, self.function = noun, function
        self.connection.send(("running", f"The {noun} at {place_in(traceback.StackSummary(), function)}"))
        signal.setitimer(signal.ITIMER_REAL, limit_seconds())

    def _report_hang(self, number: int, frame: FrameType | None) -> NoReturn:
        """Say where the code was, and exit. An exception could be caught by the very loop that hangs."""
        frames = traceback.extract_stack(frame)
        start = max(index for index, entry in enumerate(frames) if entry.filename == __file__)
        place = place_in(traceback.StackSummary.from_list(frames[start:]), self.function)
        self.connection.send(("hung", f"The {self.noun} was stopped at {place}: {TookTooLong()}."))
        os._exit(0)
