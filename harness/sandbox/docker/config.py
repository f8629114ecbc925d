"""Every setting of a cell's container. docs/security.md names the probe that shows each."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from harness.contract.spec import OUT, WORKSPACE, AgentSpec

RUN_LABEL = "conch-eval.run"
MEMORY_BYTES = 1 << 30
MAX_PROCESSES = 512
MAX_FILE_BYTES = 64 << 20
MAX_CPUS = 2
DRIVER = ["/opt/venv/bin/python", "-m", "harness.cell"]
MAX_WORKSPACE_BYTES = 64 << 20
# Runs an agent's command until it exits or stdin closes, so that it ends with its controller as a cell does.
_UNTIL_STDIN_CLOSES = """
trap 'wait $!; exit $?' USR1
("$@" </dev/null >&2; status=$?; kill -USR1 $$; exit $status) &
read -r _; exit 137
"""

Config = dict[str, Any]


@dataclass(frozen=True)
class Seal:
    """What the cells of one run share."""

    labels: Mapping[str, str]
    engine_cpus: int
    runtime: str | None = None

    def config(self, image: str, environment: Mapping[str, str]) -> Config:
        """The body of the engine's create call, written out so that no client default can add to it."""
        return {
            "Image": image,
            "Entrypoint": DRIVER,
            "Cmd": [],
            "User": "10001:10001",
            "Hostname": "cell",
            "WorkingDir": "/tmp",
            "Env": [f"{name}={value}" for name, value in environment.items()],
            "Labels": dict(self.labels),
            "Healthcheck": {"Test": ["NONE"]},  # an image's own would run beside the driver, and its output be stored
            # Stdin closes when the one attached client goes, and the driver then exits.
            "OpenStdin": True,
            "StdinOnce": True,
            "AttachStdin": True,
            "AttachStdout": True,
            "AttachStderr": True,
            "HostConfig": {
                "NetworkMode": "none",
                "IpcMode": "private",
                "ReadonlyRootfs": True,
                "CapDrop": ["ALL"],
                "SecurityOpt": ["no-new-privileges"],
                "Init": True,
                "Memory": MEMORY_BYTES,
                "MemorySwap": MEMORY_BYTES,
                "NanoCpus": min(MAX_CPUS, self.engine_cpus) * 10**9,
                "PidsLimit": MAX_PROCESSES,
                "Ulimits": [_ulimit("fsize", MAX_FILE_BYTES), _ulimit("nofile", 4096), _ulimit("core", 0)],
                "Tmpfs": {"/tmp": "rw,nosuid,nodev,noexec,size=512m"},
                # With no name, the volume is made and removed with its container.
                "Mounts": [{"Type": "volume", "Target": OUT, "VolumeOptions": {"Labels": dict(self.labels)}}],
                "LogConfig": {"Type": "none"},  # or the engine would store all model traffic
                "Runtime": self.runtime or "",
            },
        }

    def with_workspace(self, cell: Config) -> Config:
        """A cell's settings, with one more volume for an agent to share. It is in memory, which gives it a quota."""
        options = f"nosuid,nodev,noexec,uid=10001,size={MAX_WORKSPACE_BYTES},nr_inodes=10000"
        driver = {"Name": "local", "Options": {"type": "tmpfs", "device": "tmpfs", "o": options}}
        made = {"Labels": dict(self.labels), "DriverConfig": driver, "NoCopy": True}
        mounts = [*cell["HostConfig"]["Mounts"], {"Type": "volume", "Target": WORKSPACE, "VolumeOptions": made}]
        return cell | {"HostConfig": cell["HostConfig"] | {"Mounts": mounts}}

    def agent_config(self, agent: AgentSpec, environment: Mapping[str, str], cell: str, workspace: str) -> Config:
        """A cell's settings, but on that cell's loopback, and with its workspace in place of the records."""
        config = self.config(agent.image, environment)
        mount = {"Type": "volume", "Source": workspace, "Target": WORKSPACE, "VolumeOptions": {"NoCopy": True}}
        return config | {
            "Entrypoint": ["/bin/sh", "-c", _UNTIL_STDIN_CLOSES, "agent", *agent.command],
            "Hostname": "",  # the cell's
            "WorkingDir": "",  # the image's
            "HostConfig": config["HostConfig"] | {"NetworkMode": f"container:{cell}", "Mounts": [mount]},
        }


def _ulimit(name: str, value: int) -> Config:
    return {"Name": name, "Soft": value, "Hard": value}
