"""Starts the task's web site, and tells fixtures where their data and their records are."""

import asyncio
import json
import os
import secrets
import socket
import subprocess
import tempfile
from pathlib import Path

from conch.tools.app_process import last_lines
from harness.contract.events import RECEIVED
from harness.contract.outcomes import Fault
from harness.contract.spec import CODE, OUT, SITE_PORT, SUITE_ENVIRONMENTS, Script

START_SECONDS = 60


def fixture_environment(script: Script) -> dict[str, str]:
    data = Path(tempfile.gettempdir(), "fixture-data.json")  # outside the home, so no file tool may read it
    data.write_text(json.dumps(script.data), encoding="utf-8")
    inherited = {name: os.environ[name] for name in ("HOME", "PYTHONPATH", "LANG") if name in os.environ}
    path = f"{SUITE_ENVIRONMENTS}/python/bin:{os.environ['PATH']}"
    return inherited | {"PATH": path, "FIXTURE_DATA": str(data), "FIXTURE_RECORDS": f"{OUT}/{RECEIVED}"}


class Site:
    def __init__(self, command: list[str], environment: dict[str, str], *, guarded: bool) -> None:
        """A `guarded` site shares the loopback with an agent, so it must turn away a request without `headers`."""
        key = secrets.token_hex(16)
        self.headers = {"X-Site-Key": key} if guarded else {}
        environment = environment | {"PORT": str(SITE_PORT)} | ({"SITE_KEY": key} if guarded else {})
        command = [word.replace("$PORT", str(SITE_PORT)) for word in command]
        self._stderr = tempfile.TemporaryFile("w+", errors="replace")  # noqa: SIM115 - open until the cell ends
        try:
            self._process = subprocess.Popen(
                command, cwd=CODE, env=environment, stdout=self._stderr, stderr=self._stderr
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
                    return self._require_guard(probe) if self.headers else None
            await asyncio.sleep(0.02)
        raise Fault("fixture-crash", f"The site did not listen on $PORT within {START_SECONDS} s.")

    def _require_guard(self, connection: socket.socket) -> None:
        connection.settimeout(START_SECONDS)
        connection.sendall(b"GET / HTTP/1.1\r\nHost: 127.0.0.1\r\nConnection: close\r\n\r\n")
        if b" 403" not in connection.makefile("rb").readline(200):
            fix = "It must answer 403 unless the header X-Site-Key equals $SITE_KEY."
            raise Fault("fixture-crash", f"The agent could use the site without Conch's tools. {fix}")

    def require_running(self) -> None:
        if (status := self._process.poll()) is not None:
            said = last_lines(self._stderr)
            raise Fault("fixture-crash", f"The site exited with status {status}. Its last lines: {said or 'none'}")
