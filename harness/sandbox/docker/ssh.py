"""Reaches an `ssh://` engine as the `docker` command does, through the user's own `ssh` and its settings."""

import atexit
import socket
import subprocess
import tempfile
import threading
from pathlib import Path
from shlex import quote
from urllib.parse import urlsplit

from harness.text import one_line


class SshTunnel:
    """Listens on a private local socket, and joins each connection to the engine with one `ssh` process.

    The Docker SDK's own SSH transport has no deadlines, and cannot be waited on by an event loop.
    """

    def __init__(self, endpoint: str) -> None:
        self.problem = ""  # what the last `ssh` that failed said
        self._command = ssh_command(endpoint)
        folder = tempfile.TemporaryDirectory(prefix="conch-eval-ssh-")  # only this user can enter it
        atexit.register(folder.cleanup)
        path = Path(folder.name, "docker.sock")
        self.url = f"unix://{path}"
        self._listener = socket.create_server(str(path), family=socket.AF_UNIX)
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self) -> None:
        while True:
            connection, _ = self._listener.accept()
            threading.Thread(target=self._carry, args=(connection,), daemon=True).start()

    def _carry(self, connection: socket.socket) -> None:
        # The connection closes last, so the problem is known by the time that the client sees the end.
        with connection, tempfile.TemporaryFile() as errors:
            end = connection.fileno()
            try:
                # In a session of its own, Ctrl-C leaves it running, so that the cells can still be removed.
                done = subprocess.run(self._command, stdin=end, stdout=end, stderr=errors, start_new_session=True)
            except OSError as error:
                self.problem = f"cannot start ssh: {error.strerror}"
                return
            if done.returncode:
                errors.seek(0)
                self.problem = one_line(errors.read().decode(errors="replace")[-300:]).rstrip(".")


def ssh_command(endpoint: str) -> list[str]:
    """Return the command that joins its stdin and stdout to `ssh://[USER@]HOST[:PORT][/SOCKET]`."""
    url = urlsplit(endpoint)
    if not url.hostname or url.password:
        raise ValueError("write it as ssh://USER@HOST:PORT, with no password")
    command = ["ssh", "-T", "-o", "BatchMode=yes", "-o", "ConnectTimeout=30"]
    if url.username:
        command += ["-l", url.username]
    if url.port:
        command += ["-p", str(url.port)]
    remote_socket = ["--host", quote(f"unix://{url.path}")] if url.path.strip("/") else []
    return [*command, "--", url.hostname, "docker", *remote_socket, "system", "dial-stdio"]
