"""Ties a container's life to this process, so that a killed controller leaves nothing running."""

import asyncio
import contextlib
import re

from harness.contract.outcomes import Fault
from harness.sandbox.kubernetes import scripts
from harness.sandbox.kubernetes.api import ApiError
from harness.sandbox.kubernetes.pod import Pod
from harness.sandbox.kubernetes.stream import ExecStream

RENEW_SECONDS = 30
ANSWER_SECONDS = 60
_ANSWER = re.compile(rb"([0-9]{1,9}) ([0-9]{1,9})\n")


class Lifeline:
    """A stream to `scripts.LIFELINE` in one container, which ends when that stream closes."""

    def __init__(self, pod: Pod, container: str) -> None:
        self.process_id = 0  # of the far end
        self.memory_kills = 0
        self._pod = pod
        self._container = container
        self._stream: ExecStream | None = None
        self._turn = asyncio.Lock()
        self._closed = False
        self._renewing: asyncio.Task[None] | None = None

    async def open(self) -> None:
        """Connect, and keep renewing the container's lease. Raises `Fault` if the container is lost."""
        await self.ask("renew")
        self._renewing = asyncio.create_task(self._keep_renewing())

    async def ask(self, order: str) -> None:
        """Send `renew`, or `stop` to kill the container's commands. Raises `Fault` if the container is lost."""
        # An answer that a cancelled caller left unread would be taken for that of the next order.
        if problem := await asyncio.shield(self._exchange(order)):
            raise await self._pod.explain(self._container, problem)

    def close(self) -> None:
        self._closed = True
        if self._renewing:
            self._renewing.cancel()
        if self._stream:
            self._stream.close()

    async def _keep_renewing(self) -> None:
        with contextlib.suppress(Fault):  # whoever uses the container finds that out too
            while True:
                await asyncio.sleep(RENEW_SECONDS)
                await self.ask("renew")

    async def _exchange(self, order: str) -> str | None:
        async with self._turn:
            problem = await self._try(order)
            if problem and not self._closed:  # a command in the container may have killed the far end
                problem = await self._try(order)
        return problem

    async def _try(self, order: str) -> str | None:
        """Send one order and read its answer, or return what went wrong."""
        try:
            async with asyncio.timeout(ANSWER_SECONDS):
                if self._stream is None:
                    command = ["/bin/sh", "-c", scripts.LIFELINE]
                    self._stream = ExecStream(await self._pod.api.open_exec(self._pod.name, self._container, command))
                await self._stream.write(f"{order}\n".encode())
                answer = b""
                while not answer.endswith(b"\n") and len(answer) < 100 and (data := await self._stream.read()):
                    answer += data
            if found := _ANSWER.fullmatch(answer):
                self.process_id, self.memory_kills = int(found[1]), int(found[2])
                return None
            problem = self._stream.problem
        except ApiError as error:
            problem = str(error)
        except TimeoutError:
            problem = f"it gave no answer for {ANSWER_SECONDS} s"
        if self._stream:
            self._stream.close()
            self._stream = None
        return problem
