"""Lays out Conch's home folder: the workspace, the list of apps, and what it keeps between chats."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

Log = Literal["memories", "cards", "handoffs"]


@dataclass(frozen=True)
class Home:
    root: Path

    @property
    def workspace(self) -> Path:
        return self.root / "workspace"

    @property
    def apps_file(self) -> Path:
        return self.root / "mcp.json"

    @property
    def headers_file(self) -> Path:
        return self.root / "headers.json"

    @property
    def headers(self) -> dict[str, str]:
        """Return what the browser and `fetch` send with each request, such as for a site behind a proxy."""
        return dict(json.loads(self.headers_file.read_bytes())) if self.headers_file.exists() else {}

    def add(self, log: Log, entry: Any) -> None:
        with (self.root / f"{log}.jsonl").open("a", encoding="utf-8") as file:
            file.write(json.dumps(entry) + "\n")

    def entries(self, log: Log) -> list[Any]:
        path = self.root / f"{log}.jsonl"
        return [json.loads(line) for line in path.read_bytes().splitlines()] if path.exists() else []
