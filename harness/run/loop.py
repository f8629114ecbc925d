"""Provides the event loop that cells run in, which Ctrl-C and SIGTERM wind down rather than break."""

import asyncio
import gc
import resource
import signal
import threading
from collections.abc import Callable, Coroutine, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

T = TypeVar("T")
_SIGNALS = (signal.SIGINT, signal.SIGTERM)
_THREADS = 4096  # each is started only when it is needed
_OPEN_FILES = 10_240  # the most that macOS grants
_NEW_OBJECTS = 10_000  # before the collector runs. At Python's 700, it keeps going through hundreds of live cells.


@contextmanager
def event_loop() -> Iterator[asyncio.Runner]:
    _allow_more_open_files()
    with _fewer_collections(), asyncio.Runner() as runner:
        # Over TLS or SSH each running cell keeps a thread waiting on its socket, so the default few would deadlock.
        runner.get_loop().set_default_executor(ThreadPoolExecutor(_THREADS))
        yield runner


@contextmanager
def _fewer_collections() -> Iterator[None]:
    before = gc.get_threshold()
    if before[0]:  # 0 means that the caller has switched it off
        gc.set_threshold(max(before[0], _NEW_OBJECTS), *before[1:])
    try:
        yield
    finally:
        gc.set_threshold(*before)


def _allow_more_open_files() -> None:
    """Raise this process's own limit, which often starts at 256 or 1,024. A running cell takes several sockets."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _OPEN_FILES if hard == resource.RLIM_INFINITY else min(_OPEN_FILES, hard)
    if soft != resource.RLIM_INFINITY and soft < wanted:
        with suppress(OSError, ValueError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


@contextmanager
def interruptible(runner: asyncio.Runner, work: Coroutine[Any, Any, None]) -> Iterator[bool]:
    """Run `work`, and yield whether a signal cancelled it. Further signals wait until the block has ended."""
    task = runner.get_loop().create_task(work)

    def cancel_once(*_: object) -> None:
        runner.get_loop().call_soon_threadsafe(lambda: task.cancelling() or task.cancel())

    signals = _SIGNALS if threading.current_thread() is threading.main_thread() else ()
    before = {number: signal.signal(number, cancel_once) for number in signals}
    try:
        runner.run(asyncio.wait([task]))
        yield task.cancelled() or bool(task.result())
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def run_to_the_end(runner: asyncio.Runner, work: Coroutine[Any, Any, T]) -> T:
    """Return what `work` does, or raise `KeyboardInterrupt` once a signal has wound it down."""
    results: list[T] = []

    async def keep_result() -> None:
        results.append(await work)

    with interruptible(runner, keep_result()) as interrupted:
        if interrupted:
            raise KeyboardInterrupt
    return results[0]


def outside_any_loop(work: Callable[[], T]) -> T:
    """Call `work`, which opens an event loop. A notebook or an async test has one already, and a thread can run one."""
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        is_in_a_loop = False
    else:
        is_in_a_loop = True
    if not is_in_a_loop:
        return work()
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(work).result()
