"""Stands for an MCP server that is remote, or in the environment: it joins its stdin and stdout to a driver's socket.

It is started as `bridge.py SOCKET NAME`, and uses the standard library alone so that it starts at once.
"""

import json
import socket
import sys
import threading

_CHUNK_BYTES = 1 << 16


def main(path: str, name: str) -> None:
    """Name the server to the driver, then copy both ways until the driver hangs up. A NUL starts its stderr."""
    driver = socket.socket(socket.AF_UNIX)
    driver.connect(path)
    driver.sendall(json.dumps(name).encode() + b"\n")
    threading.Thread(target=_send_stdin, args=(driver,), daemon=True).start()
    output = sys.stdout.buffer
    while data := driver.recv(_CHUNK_BYTES):
        messages, log_follows, log = data.partition(b"\0")
        output.write(messages)
        output.flush()
        if log_follows:
            output = sys.stderr.buffer
            output.write(log)


def _send_stdin(driver: socket.socket) -> None:
    with open(0, "rb", buffering=0) as stdin:
        while data := stdin.read(_CHUNK_BYTES):
            driver.sendall(data)
    driver.shutdown(socket.SHUT_WR)


if __name__ == "__main__":
    main(*sys.argv[1:])
