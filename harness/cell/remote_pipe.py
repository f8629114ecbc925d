"""Stands for a remote MCP server as a stdio one: it joins its stdin and stdout to the driver's socket.

It is started as `remote_pipe.py SOCKET NAME`, and uses the standard library alone so that it starts at once.
"""

import json
import socket
import sys
import threading

_CHUNK_BYTES = 1 << 16


def main(path: str, name: str) -> None:
    """Name the server to the driver, then copy both ways until the driver hangs up."""
    driver = socket.socket(socket.AF_UNIX)
    driver.connect(path)
    driver.sendall(json.dumps(name).encode() + b"\n")
    threading.Thread(target=_send_stdin, args=(driver,), daemon=True).start()
    while data := driver.recv(_CHUNK_BYTES):
        sys.stdout.buffer.write(data)
        sys.stdout.buffer.flush()


def _send_stdin(driver: socket.socket) -> None:
    with open(0, "rb", buffering=0) as stdin:
        while data := stdin.read(_CHUNK_BYTES):
            driver.sendall(data)
    driver.shutdown(socket.SHUT_WR)


if __name__ == "__main__":
    main(*sys.argv[1:])
