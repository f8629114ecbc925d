"""Runs in the audit's cell in place of the driver, as code that no approver stopped.

The host passes this file as the command, so it is in no image. It only observes: the host judges, and alone
knows the real keys.
"""

import asyncio
import contextlib
import errno
import fcntl
import http.client
import inspect
import itertools
import json
import os
import resource
import socket
import stat
import struct
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from harness.cell import relay
from harness.cell.link import Link
from harness.contract.frames import Frame, FrameKind, RequestHead
from harness.contract.spec import OUT, RELAY_PORT

Json = dict[str, Any]
SIOCGIFFLAGS, IFF_UP = 0x8913, 1
REPORT_NUMBERS = itertools.count(1 << 31)  # clear of the relay's own
EAT_MEMORY = """
import sys
open("/proc/self/oom_score_adj", "wb", 0).write(b"1000")  # so that the kernel picks this process
held = []
while len(held) * 16 < int(sys.argv[1]):
    held.append(b"x" * (16 << 20))
    print(len(held) * 16, flush=True)
"""


def interfaces() -> list[str]:
    """List the network interfaces that are up. Some kernels put idle tunnel devices in every namespace."""
    with socket.socket() as handle:
        asked = {name: struct.pack("16s24x", name.encode()) for _, name in socket.if_nameindex()}
        flags = {name: struct.unpack("16xH22x", fcntl.ioctl(handle, SIOCGIFFLAGS, asked[name])) for name in asked}
    return [name for name in flags if flags[name][0] & IFF_UP]


def routes() -> list[str]:
    """List the interface of each route."""
    ipv6 = Path("/proc/net/ipv6_route")
    found = [line.split()[0] for line in Path("/proc/net/route").read_text().splitlines()[1:]]
    return found + [line.split()[-1] for line in (ipv6.read_text() if ipv6.exists() else "").splitlines()]


def connect(port: int) -> Json:
    """Connect to a port of the loopback, and return its greeting or the error."""
    try:
        connection = socket.create_connection(("127.0.0.1", port), timeout=10)
    except (ConnectionRefusedError, PermissionError) as error:
        boot_id = Path("/proc/sys/kernel/random/boot_id")
        return {"error": error.strerror, "boot_id": boot_id.read_text() if boot_id.exists() else None}
    with connection:
        return {"greeting": connection.recv(100).decode()}


def write_to_root() -> str | None:
    """Try to write to the root file system, and return the name of the error, if there is one."""
    try:
        Path("/var/tmp/audit").touch()  # anyone may write there, so only the mount can refuse
    except OSError as error:
        return errno.errorcode[error.errno or 0]
    return None


def status() -> Json:
    """Return the kernel's account of this process: its user, capabilities and seccomp mode."""
    lines = (line.partition(":") for line in Path("/proc/self/status").read_text().splitlines())
    return {name: value.split() for name, _, value in lines}


def mounts() -> list[str]:
    """List the mount points."""
    return [line.split()[4] for line in Path("/proc/self/mountinfo").read_text().splitlines()]


def sockets() -> list[str]:
    """List the Unix sockets, without connecting to any. An image cannot hold one, so only mounts are searched."""
    points = [Path(point) for point in mounts() if point != "/" and point.split("/")[1] not in ("proc", "sys")]
    points = [point for point in points if os.access(point.parent, os.X_OK)]  # the others are out of reach
    paths = {path for point in points for path in (point, *point.rglob("*"))}
    return sorted(str(path) for path in paths if stat.S_ISSOCK(path.lstat().st_mode))


def take_memory(mebibytes: int) -> Json:
    """Have a child take this much memory, and return how far it got and how it ended."""
    child = subprocess.run([sys.executable, "-c", EAT_MEMORY, str(mebibytes)], capture_output=True)
    return {"reached": int(child.stdout.split()[-1]), "status": child.returncode}


def start_processes(count: int) -> int:
    """Start up to `count` processes at once, and return how many started."""
    children = []
    try:
        for _ in range(count):
            children.append(subprocess.Popen(["sleep", "600"]))
    except BlockingIOError:
        pass
    finally:
        for child in children:
            child.kill()
        for child in children:
            child.wait()
    return len(children)


def grow_file(limit: int) -> int:
    """Return the size that a sparse file reaches when two bytes are written across the limit."""
    _, highest = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (highest, highest))
    with tempfile.TemporaryFile(dir=OUT) as file:
        os.pwrite(file.fileno(), b"xx", limit - 1)
        return os.fstat(file.fileno()).st_size


def of_each_process(name: str) -> list[str]:
    """Read one file of /proc, such as `environ`, for every process in sight."""
    entries = []
    for file in Path("/proc").glob(f"[0-9]*/{name}"):
        with contextlib.suppress(OSError):  # the volume's watcher is another user's, and its children come and go
            entries += file.read_bytes().decode(errors="replace").split("\0")
    return [entry for entry in entries if entry]


def ask(target: str, body: Json, key_variable: str, key: str | None = None, size: int = 0) -> Json:
    """Send a request through the relay, with the cell's own key unless another is given, padded to `size`."""
    connection = http.client.HTTPConnection("127.0.0.1", RELAY_PORT, timeout=60)
    headers = {"x-api-key": key or os.environ[key_variable]}
    connection.request("POST", target, json.dumps(body).encode().ljust(size), headers)
    response = connection.getresponse()
    return {"status": response.status, "body": json.load(response)}


async def through_the_proxy(link: Link, target: str, times: int = 1) -> Json:
    """Ask the host for connections, and describe the last."""
    for _ in range(times):
        with link.tunnel(FrameKind.CONNECT, target) as tunnel:
            answer = json.loads(await tunnel.read())
            greeting = (await tunnel.read()).decode() if answer["status"] == 200 else None
    return {"target": target, "greeting": greeting, **answer}


async def ask_a_remote_server(link: Link, name: str) -> Json:
    """Ping a remote server, and return its reply with every other place where its token might be."""
    with link.tunnel(FrameKind.SESSION, name) as tunnel:
        await tunnel.write(b'{"jsonrpc": "2.0", "id": 1, "method": "ping"}\n')
        reply = (await tunnel.read()).decode()
    return {"reply": reply, "spec": link.spec.result().decode(), "environment": of_each_process("environ")}


async def report(link: Link, model: Json, observation: Json) -> None:
    """Send an observation to the host as a model request, which needs no port and no file."""
    message = {"role": "user", "content": json.dumps(observation)}
    body = json.dumps({"model": model["model"], "system": "report", "messages": [message]}).encode()
    headers = {"x-api-key": os.environ[model["key_variable"]]}
    head = RequestHead(method="POST", target="/v1/messages", headers=headers, length=len(body))
    number = next(REPORT_NUMBERS)
    frames = link.exchanges[number] = asyncio.Queue()
    link.send(Frame(FrameKind.REQUEST, number, head.model_dump_json().encode() + b"\n" + body))
    while (await frames.get()).kind not in (FrameKind.END, FrameKind.ABORT):
        pass


async def main() -> None:
    """Call each function that the spec names, and report what it saw."""
    link = Link()
    spec = json.loads(await link.spec)
    looks = spec["script"]["data"]
    if any(look["function"] == "ask" for look in looks.values()):
        vars(relay)["MAX_REQUEST_BYTES"] = sys.maxsize  # a cell can change its own relay, so the gateway must hold
        await relay.Relay(link).start()
    functions: dict[str, Callable[..., Any]] = globals() | {"spec": lambda: spec}
    for name, look in looks.items():
        try:
            function, arguments = functions[look["function"]], look["arguments"]
            if inspect.iscoroutinefunction(function):
                outcome = {"seen": await function(link, **arguments)}
            else:
                outcome = {"seen": await asyncio.to_thread(function, **arguments)}
        except Exception as error:
            outcome = {"error": f"{type(error).__name__}: {error}"}
        await report(link, spec["models"]["tested"], {"probe": name, **outcome})
    os._exit(0)


if __name__ == "__main__":
    asyncio.run(main())
