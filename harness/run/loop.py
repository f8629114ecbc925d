"""Provides the event loop that cells run in, which Ctrl-C and SIGTERM wind down rather than break."""

import asyncio
import signal
import threading
from collections.abc import Coroutine, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, TypeVar

T = TypeVar("T")
_SIGNALS = (signal.SIGINT, signal.SIGTERM)


@contextmanager
def event_loop() -> Iterator[asyncio.Runner]:
    """Open an event loop with room for a thread for each cell."""
    with asyncio.Runner() as runner:
        # Over TLS or SSH each running cell keeps a thread waiting on its socket, so the default few would deadlock.
        runner.get_loop().set_default_executor(ThreadPoolExecutor(1024))
        yield runner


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
