"""Keeps the shared containers of one command, and finds each text-only cell a place in one."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable, Hashable, Sequence
from contextlib import AbstractAsyncContextManager
from functools import partial
from typing import cast

from harness.attempt.setup import CellSetup
from harness.attempt.shared.cell import MAX_HELD_BYTES, Company, PooledCell
from harness.attempt.shared.container import Seat, SharedContainer
from harness.attempt.shared.rule import is_text_only
from harness.contract.frames import Frame
from harness.gateway.clock import Clock
from harness.sandbox.backend import DRIVER, SHARED_DRIVER, Backend, Container, ContainerSpec

MAX_CELLS = 128  # in one container
MAX_STARTING = 8  # cells of one column that have not yet asked their model. More would only queue for the CPU.
# A request takes the host a dozen turns of its event loop, and all that other cells do in those counts as its model's
# time. With this many turns between two starts, a busy host has only a few cells at that stage, and an idle one any.
TURNS_BETWEEN_STARTS = 4
FEW_CELLS = 8  # in a container for those that have lost others
EXTRA_CONTAINERS = 2  # full ones at once, for those cells, and as many for cells that are alone


class Pool:
    """Use it as `async with pool:`, which leaves no container at its end. It may be entered again."""

    def __init__(self, backend: Backend, command: Sequence[str] = SHARED_DRIVER) -> None:
        self._backend = backend
        self._command = command
        self._containers: dict[SharedContainer, Hashable] = {}  # each with the column and the company that it is for

    async def __aenter__(self) -> "Pool":
        self._starting: dict[Hashable, asyncio.Semaphore] = {}
        self._room = {
            "few": asyncio.Semaphore(EXTRA_CONTAINERS * FEW_CELLS),
            "alone": asyncio.Semaphore(EXTRA_CONTAINERS),
        }
        self._pace = asyncio.Lock()
        return self

    async def __aexit__(self, *error: object) -> None:
        for container in list(self._containers):
            container.close()
        await asyncio.gather(*(container.life for container in self._containers), return_exceptions=True)

    def takes(self, setup: CellSetup) -> bool:
        return setup.command == DRIVER and setup.real_key is None and is_text_only(setup.spec)

    def start(
        self, setup: CellSetup, described: ContainerSpec, message: bytes, clock: Clock
    ) -> AbstractAsyncContextManager[Container]:
        """Start the cell that `described` would have held, with `message` as its spec."""
        model = setup.spec.models["tested"]
        column = setup.image, model.row, model.provider, model.model
        starting = self._starting.setdefault(column, asyncio.Semaphore(MAX_STARTING))
        cell = PooledCell(partial(self._seat, setup.image, column), described.variables, message, clock, starting)
        return cast("AbstractAsyncContextManager[Container]", cell)  # what it lacks is for agents and environments

    @contextlib.asynccontextmanager
    async def _seat(
        self, image: str, column: Hashable, take: Callable[[Frame | None], None], size: int, company: Company
    ) -> AsyncIterator[Seat]:
        """Hold a seat for a cell that will be sent `size` bytes at once."""
        async with self._pace:
            for _ in range(TURNS_BETWEEN_STARTS):
                await asyncio.sleep(0)
        async with self._room.get(company, contextlib.nullcontext()):
            alone, most = company == "alone", MAX_CELLS if company == "many" else FEW_CELLS
            container = None if alone else self._with_room((column, company), most, size)
            if container is None:
                container = SharedContainer(self._backend, ContainerSpec(image, self._command), is_alone=alone)
                self._containers[container] = column, company
                container.life.add_done_callback(partial(self._forget, container))
            seat = container.seat(take)
            try:
                yield seat
            finally:
                container.release(seat)

    def _with_room(self, kind: Hashable, most: int, size: int) -> SharedContainer | None:
        for container, its_kind in self._containers.items():
            has_room = len(container.seats) < most and container.held_bytes + size <= MAX_HELD_BYTES
            if its_kind == kind and container.is_open and has_room:
                return container
        return None

    def _forget(self, container: SharedContainer, life: object) -> None:
        del self._containers[container]
