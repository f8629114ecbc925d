"""Seals a pod before any code of a suite's starts in it. The pod goes on only if this exits with status 0.

Its arguments ask for optional steps. The check of the network is not optional, and sends no packet.
harness/sandbox/kubernetes/status.py reads the exit status, and what is printed with it.
"""

import ctypes
import errno
import fcntl
import os
import socket
import struct
import sys
from pathlib import Path

HAS_A_NETWORK, HAS_NO_PROCESS_LIMIT = 70, 71
HIGHEST_PROCESS_LIMIT = 4096
CELL_USER = 10001


def delete_interfaces() -> None:
    """Delete every interface but the loopback. Idle tunnel devices cannot be deleted, and do no harm."""
    if socket.gethostname() != "cell":
        sys.exit("This pod is on its node's network, whose interfaces must not be deleted.")
    with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, socket.NETLINK_ROUTE) as kernel:
        for index, name in socket.if_nameindex():
            if name != "lo":
                # RTM_DELLINK, as a request that wants an answer
                kernel.send(struct.pack("=IHHII4xiII", 32, 17, 5, index, 0, index, 0, 0))
                kernel.recv(4096)


def networks() -> set[str]:
    """Return each interface but the loopback that is up or has a route."""
    found = set()
    with socket.socket() as handle:
        for _, name in socket.if_nameindex():
            if fcntl.ioctl(handle, 0x8913, name.encode().ljust(40, b"\0"))[16] & 1:  # SIOCGIFFLAGS, IFF_UP
                found.add(name)
    found.update(line.split()[0] for line in Path("/proc/net/route").read_text().splitlines()[1:])
    if (routes := Path("/proc/net/ipv6_route")).exists():
        found.update(line.split()[-1] for line in routes.read_text().splitlines())
    return found - {"lo"}


def make_workspace() -> None:
    """A volume's own folder belongs to root, and programs such as git refuse a workspace that is another user's."""
    Path("/volume/workspace").mkdir(exist_ok=True)
    os.chown("/volume/workspace", CELL_USER, CELL_USER)


def processes_are_limited() -> bool:
    """Try the limit with threads, which it counts too. It is set on the pod's cgroup, which no container can read."""
    libc = ctypes.CDLL(None)  # thousands of Python's own threads would fight over the GIL
    settings, thread = ctypes.create_string_buffer(128), ctypes.c_ulong()
    libc.pthread_attr_init(settings)
    libc.pthread_attr_setstacksize(settings, ctypes.c_size_t(1 << 17))
    for _ in range(HIGHEST_PROCESS_LIMIT):
        if libc.pthread_create(ctypes.byref(thread), settings, libc.pause, None) == errno.EAGAIN:
            return True
    return False


def main(steps: list[str]) -> int:
    if "delete-interfaces" in steps:
        delete_interfaces()
    if found := networks():
        print(", ".join(sorted(found)))
        return HAS_A_NETWORK
    if "make-workspace" in steps:
        make_workspace()
    if "require-process-limit" in steps and not processes_are_limited():
        print(HIGHEST_PROCESS_LIMIT)
        return HAS_NO_PROCESS_LIMIT
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
