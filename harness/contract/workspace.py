"""Describes how a workspace leaves its cell, and how `after` is run on it."""

from pydantic import BaseModel, ConfigDict, Field

from harness.contract.record import AfterResult

WORKSPACE_ARCHIVE = "workspace.tar"  # in the cell's volume; never stored
WORKSPACE_RESULT = "workspace.json"  # in the attempt's folder; the host alone writes it
HOME_WORKSPACE = "/tmp/conch-home/workspace"

MAX_ARCHIVE_BYTES = 30 << 20  # it must fit in one frame
MAX_ARCHIVE_ENTRIES = 10_000
MAX_OUTPUT_BYTES = 64 << 10
SETUP_SECONDS = 120
AFTER_SECONDS = 120
TIMED_OUT = 124  # the exit status that `timeout` gives


class AfterSpec(BaseModel):
    """Tells a new container what to run. The `SPEC` frame holds this, a newline, and the workspace's archive."""

    command: str
    folder: str = Field(description="Where the workspace was in the cell.")
    max_seconds: float = AFTER_SECONDS
    stdin: str = ""
    max_output_bytes: int = MAX_OUTPUT_BYTES
    stderr_apart: bool = Field(default=False, description="Whether stderr is the container's, and not in the output.")


class WorkspaceResult(BaseModel):
    """Holds what `after` and `keep` gave."""

    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    after: AfterResult | None = None
    files: dict[str, bytes] = {}
