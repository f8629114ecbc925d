"""What a cell is told to do. The host sends a `Spec` on the cell's stdin and stores it for `repro`."""

from pathlib import PurePosixPath
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, field_validator

from harness.contract.chat_setup import ChatSetup

# The same in every cell, so that recorded replies still fit when they are replayed.
SITE_PORT = 8400
SITE = f"http://127.0.0.1:{SITE_PORT}"
RELAY_PORT = 8401
RELAY = f"http://127.0.0.1:{RELAY_PORT}"
AGENT_PORT = 8402
OUT = "/out"
CODE = "/app"
WORKSPACE = "/workspace"  # a volume, in a cell that shares it with an agent
SUITE_ENVIRONMENTS = "/opt/suite"

Role = Literal["tested", "partner", "describer"]


class Authored(BaseModel):
    """Written by a task's author, so a misspelt field is an error."""

    model_config = ConfigDict(extra="forbid")


class Say(Authored):
    """One message from the person."""

    text: str
    new_chat: bool = False
    to: Literal["tested", "partner"] = "tested"


class SignIn(Authored):
    """What the person does in the page when the browser is handed over."""

    fields: dict[str, str] = Field(description="The text to type, by the field's label.")
    button: str


class Script(Authored):
    """One trial of a task, as data: the person's part and the world around Conch."""

    turns: list[Say] = Field(min_length=1)
    files: dict[str, str] = Field(default={}, description="The workspace at the start: text by relative path.")
    site: list[str] = Field(default=[], description="The command that serves the fixture site on $PORT.")
    apps: list[str] = Field(default=[], description="The names of servers in the suite's `mcp.json`.")
    data: dict[str, Any] = Field(default={}, description="Given to the fixtures, out of the model's reach.")
    card_answer: str | None = Field(default=None, description="The person's answer to a question card.")
    sign_in: SignIn | None = None
    # Left out when unused, so that an image from before there were scenes still takes the spec.
    scene: ChatSetup | None = Field(default=None, exclude_if=lambda scene: scene is None)
    expected: dict[str, Any] = Field(default={}, description="For the check alone: it is never sent to the cell.")

    @field_validator("files")
    @classmethod
    def _in_the_workspace(cls, files: dict[str, str]) -> dict[str, str]:
        for path in map(PurePosixPath, files):
            if path.is_absolute() or ".." in path.parts or not path.name:
                raise ValueError(f"{path} must be a file's path within the workspace")
        return files


class CellModel(BaseModel):
    """Tells the cell which model plays a role, and with which settings."""

    provider: str
    model: str
    context: int = Field(description="The model's context, in tokens.")
    sees: bool
    row: str | None = Field(default=None, description="Its name in the run, by which `repro --live` finds its server.")
    key_variable: str | None = Field(default=None, description="The variable that holds the tested model's key.")
    stand_in: str | None = Field(default=None, description="A helper's key, valid for this cell alone. Never stored.")
    # The row's settings are left out when unset, so that the spec is what a released image expects.
    temperature: float | None = Field(default=None, exclude_if=lambda value: value is None)
    effort: str | None = Field(default=None, exclude_if=lambda value: value is None)
    max_output_tokens: int | None = Field(default=None, exclude_if=lambda value: value is None)

    @property
    def name(self) -> str:
        """Return the name that `--models` would take for this model."""
        return self.model if self.model == "reference" else f"{self.provider}:{self.model}"


class AppSpec(BaseModel):
    """An `mcpServers` entry."""

    command: str
    args: list[str] = []
    cwd: str | None = None
    env: dict[str, str] = Field(default={}, description="Secrets: sent to the cell, and never stored.")


class AgentSpec(BaseModel):
    """A user's agent, which takes the tested model's turns from a container of its own."""

    image: str
    command: list[str]


class Spec(BaseModel):
    """Tells one cell what to do."""

    # Released images read `models` under its stored name.
    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)

    script: Script
    apps: dict[str, AppSpec] = {}
    agent: AgentSpec | None = None
    models: dict[Role, CellModel] = Field(validation_alias="seats", serialization_alias="seats")
    max_steps: int
    max_seconds: float
    permission_mode: Literal["default", "bypassPermissions"] = "default"
