"""Describes how a workspace leaves its cell, and how `after` is run on it."""

from pydantic import BaseModel, ConfigDict

from harness.contract.record import AfterResult

WORKSPACE_ARCHIVE = "workspace.tar"  # in the cell's volume; never stored
WORKSPACE_RESULT = "workspace.json"  # in the attempt's folder; the host alone writes it
HOME_WORKSPACE = "/tmp/conch-home/workspace"
# git refuses to commit for a user with no name. A repository's own settings come before these.
GIT_CONFIG = "[user]\n\tname = Test User\n\temail = user@example.com\n"

MAX_ARCHIVE_BYTES = 30 << 20
MAX_ARCHIVE_ENTRIES = 10_000
MAX_OUTPUT_BYTES = 64 << 10
SETUP_SECONDS = 120
AFTER_SECONDS = 120
TIMED_OUT = 124  # the exit status that `timeout` gives


class WorkspaceResult(BaseModel):
    """Holds what `after` and `keep` gave."""

    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    after: AfterResult | None = None
    files: dict[str, bytes] = {}
