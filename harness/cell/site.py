"""Starts the task's web site, and tells fixtures where their data and their records are."""

import asyncio
import json
import secrets
import socket
import subprocess
import tempfile
from pathlib import Path

from conch.process_log import ProcessLog
from harness.cell.workspace import command_variables
from harness.contract.events import RECEIVED
from harness.contract.outcomes import Fault
from harness.contract.spec import CODE, OUT, SITE_PORT, Script

START_SECONDS = 60
_POLL_SECONDS = 0.02


def fixture_variables(script: Script) -> dict[str, str]:
    """Write the script's data to a file, and return the variables that the site, the apps and `setup` start with."""
    data = Path(tempfile.gettempdir(), "fixture-data.json")  # outside the home, so no file tool may read it
    data.write_text(json.dumps(script.data), encoding="utf-8")
    return command_variables() | {"FIXTURE_DATA": str(data), "FIXTURE_RECORDS": f"{OUT}/{RECEIVED}"}


class Site:
    def __init__(self, command: list[str], variables: dict[str, str], *, guarded: bool) -> None:
        """A `guarded` site shares the loopback with an agent or a shell, so it must require `headers`."""
        self.headers: dict[str, str] = {}
        self._command = [word.replace("$PORT", str(SITE_PORT)) for word in command]
        self._variables = variables | {"PORT": str(SITE_PORT)}
        self.log = ProcessLog()
        if guarded:
            self.headers["X-Site-Key"] = self._variables["SITE_KEY"] = secrets.token_hex(16)

    async def start(self) -> None:
        """Start the site and wait until it listens. Raises `Fault` if it does not."""
        try:
            self._process = subprocess.Popen(
                self._command, cwd=CODE, env=self._variables, stdout=self.log.file, stderr=self.log.file
            )
        except OSError as error:
            reason = f"The site's command {self._command[0]!r} did not start: {error.strerror}."
            raise Fault("fixture-crash", reason) from None
        for _ in range(round(START_SECONDS / _POLL_SECONDS)):
            self.require_running()
            with socket.socket() as connection:
                if connection.connect_ex(("127.0.0.1", SITE_PORT)) == 0:
                    if self.headers:
                        self._require_guard(connection)
                    return
            await asyncio.sleep(_POLL_SECONDS)
        last_lines = self.log.last_lines() or "none"
        reason = f"The site did not listen on $PORT within {START_SECONDS} s. Its last lines: {last_lines}"
        raise Fault("fixture-crash", reason)

    def require_running(self) -> None:
        status = self._process.poll()
        if status is not None:
            last_lines = self.log.last_lines() or "none"
            raise Fault("fixture-crash", f"The site exited with status {status}. Its last lines: {last_lines}")

    def _require_guard(self, connection: socket.socket) -> None:
        connection.settimeout(START_SECONDS)
        connection.sendall(b"GET / HTTP/1.1\r\nHost: 127.0.0.1\r\nConnection: close\r\n\r\n")
        if b" 403" not in connection.makefile("rb").readline(200):
            fix = "It must answer 403 unless the header X-Site-Key equals $SITE_KEY."
            raise Fault("fixture-crash", f"An agent or a shell could use the site without Conch's tools. {fix}")
