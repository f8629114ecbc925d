"""Stands in for a stdio MCP server that runs in the environment: it joins its own pipes to the driver's socket."""

import os
import socket
import sys
import threading


def main() -> None:
    """Copy messages both ways until the server ends. What follows a NUL is the end of the server's stderr."""
    connection = socket.socket(socket.AF_UNIX)
    connection.connect(sys.argv[1])

    def send_requests() -> None:
        while data := os.read(0, 1 << 16):
            connection.sendall(data)

    threading.Thread(target=send_requests, daemon=True).start()
    output = sys.stdout.buffer
    while data := connection.recv(1 << 16):
        messages, log_follows, log = data.partition(b"\0")
        output.write(messages)
        output.flush()
        if log_follows:
            output = sys.stderr.buffer
            output.write(log)


if __name__ == "__main__":
    main()
