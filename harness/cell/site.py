"""Starts the task's web site, and tells fixtures where their data and their records are."""

import asyncio
import json
import os
import socket
import subprocess
import tempfile
from pathlib import Path

from harness.contract.events import RECEIVED
from harness.contract.outcomes import Fault
from harness.contract.spec import OUT, SITE_PORT, Script

START_SECONDS = 60


def fixture_environment(script: Script) -> dict[str, str]:
    data = Path(tempfile.gettempdir(), "fixture-data.json")  # outside the home, so no file tool may read it
    data.write_text(json.dumps(script.data), encoding="utf-8")
    inherited = {name: os.environ[name] for name in ("PATH", "PYTHONPATH", "LANG") if name in os.environ}
    return inherited | {"FIXTURE_DATA": str(data), "FIXTURE_RECORDS": f"{OUT}/{RECEIVED}"}


class Site:
    def __init__(self, command: list[str], environment: dict[str, str]) -> None:
        self._stderr = tempfile.TemporaryFile("w+", errors="replace")  # noqa: SIM115 - open until the cell ends
        try:
            self._process = subprocess.Popen(
                command, env=environment | {"PORT": str(SITE_PORT)}, stdout=self._stderr, stderr=self._stderr
            )
        except OSError as error:
            raise Fault(
                "fixture-crash", f"The site's command {command[0]!r} did not start: {error.strerror}."
            ) from None

    async def wait_until_up(self) -> None:
        for _ in range(START_SECONDS * 50):
            self.require_running()
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", SITE_PORT)) == 0:
                    return
            await asyncio.sleep(0.02)
        raise Fault("fixture-crash", f"The site did not listen on $PORT within {START_SECONDS} s.")

    def require_running(self) -> None:
        if (status := self._process.poll()) is not None:
            self._stderr.seek(0)
            said = " | ".join(self._stderr.read().strip().splitlines()[-3:])[-400:]
            raise Fault("fixture-crash", f"The site exited with status {status}. Its last lines: {said or 'none'}")
