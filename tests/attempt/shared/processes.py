"""A back end whose shared container is the real driver in a process of this machine. It seals nothing."""

import asyncio
import contextlib
import os
import sys
import tempfile

from harness.sandbox.backend import SHARED_DRIVER, Exit
from tests.in_process import InProcessBackend
from tests.support import ROOT


class DriverProcess:
    stderr = b""

    def __init__(self, process):
        self.process = process
        self.stream = self

    async def read(self):
        return await self.process.stdout.read(1 << 16)

    async def write(self, data):
        with contextlib.suppress(ConnectionError):
            self.process.stdin.write(data)
            await self.process.stdin.drain()

    def close(self):
        self.process.stdin.close()

    def kill(self):
        with contextlib.suppress(ProcessLookupError):
            self.process.kill()

    async def stop(self, *, ended):
        self.kill()
        status = await self.process.wait()
        return Exit(128 - status if status < 0 else status, out_of_memory=False)


class ProcessBackend(InProcessBackend):
    """`prelude` is Python that runs before the driver, to give it a fault."""

    def __init__(self, prelude=""):
        super().__init__()
        self._temporary = tempfile.TemporaryDirectory()
        self._program = f"import asyncio\nfrom harness.cell import shared\n{prelude}\nasyncio.run(shared.main())"

    def on_start(self):
        pass

    def signal_all(self, number):
        for container in list(self.running):
            os.kill(container.process.pid, number)

    @contextlib.asynccontextmanager
    async def start(self, described):
        assert described.command == SHARED_DRIVER
        self.on_start()
        variables = {"PATH": os.defpath, "TMPDIR": self._temporary.name}
        pipes = {"stdin": asyncio.subprocess.PIPE, "stdout": asyncio.subprocess.PIPE}
        container = DriverProcess(
            await asyncio.create_subprocess_exec(sys.executable, "-c", self._program, cwd=ROOT, env=variables, **pipes)
        )
        self.running.add(container)
        self.started += 1
        try:
            yield container
        finally:
            self.running.remove(container)
            container.close()
            container.kill()
            await container.process.communicate()
