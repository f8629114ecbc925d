"""Writes each of Conch's events to the volume as it happens, so that a killed cell keeps its events so far."""

import itertools
import json
import re
import time
from pathlib import Path
from typing import Any

from conch import events as conch
from conch.history import Image, Reply, UserMessage
from conch.process_log import ProcessLog
from harness.contract.events import COMMENTARY, EVENTS, LOGS, Event, EventKind
from harness.contract.roles import Role

MAX_LOG_BYTES = 64 << 10  # of each program
_SUFFIXES = {"image/png": "png", "image/jpeg": "jpg", "image/gif": "gif", "image/webp": "webp"}


class Tap:
    def __init__(self, folder: Path) -> None:
        self.role: Role = "tested"
        self.logs: dict[str, ProcessLog] = {}  # by a title, such as "The site"
        self.written = 0  # events
        self._folder = folder
        self._began = time.monotonic()
        self._image_numbers = itertools.count(1)

    def __call__(self, event: conch.ConchEvent) -> None:
        match event:
            case UserMessage():
                images = [self._save(image) for image in event.images if not image.is_pdf]
                self.write("user", text=event.text, images=images, attachments=[one.name for one in event.images])
            case Reply():
                if event.commentary:
                    self.write("reply", name=COMMENTARY, text=event.commentary)
                self.write("reply", text=event.text, reasoning=event.reasoning)
            case conch.Called(call):
                self.write("call", call_id=call.id, name=call.name, arguments=call.arguments, repairs=call.repairs)
            case conch.Answered(call):
                result = call.result
                images = [self._save(image) for image in result.images if image.media_type in _SUFFIXES]
                flags = {"failed": result.failed, "not_run": result.not_run}
                self.write("result", call_id=call.id, name=call.name, text=result.text, images=images, **flags)
            case conch.Refused():
                self.write("refusal", name=event.tool, text=event.reason)
            case conch.AppStarted():
                self.logs[f"The app {event.name}"] = event.log
            case conch.Note():
                self.write("note", name=event.name, text=event.text)

    def write(self, kind: EventKind, **fields: Any) -> None:
        event = Event(kind=kind, at=round(time.monotonic() - self._began, 3), role=self.role, **encodable(fields))
        self.store(EVENTS, event.model_dump_json(exclude_defaults=True).encode() + b"\n")
        self.written += 1

    def store(self, name: str, data: bytes, *, anew: bool = False) -> None:
        """Add to one of the cell's files, or write it `anew`."""
        with (self._folder / name).open("wb" if anew else "ab") as file:
            file.write(data)

    def save_logs(self) -> None:
        sections = []
        for title, log in self.logs.items():
            text = log.since(log.size() - MAX_LOG_BYTES)
            if log.size() > MAX_LOG_BYTES:
                # A part of a word could be the end of a secret, which the host would no longer know to remove.
                text = "[...] " + re.sub(r"^\S*", "", text)
            if text.strip():
                sections.append(f"{title}:\n{text.rstrip()}\n")
        if sections:
            (self._folder / LOGS).write_text("\n".join(sections), encoding="utf-8", errors="replace")

    def _save(self, image: Image) -> str:
        name = f"image-{next(self._image_numbers)}.{_SUFFIXES[image.media_type]}"
        self.store(name, image.data, anew=True)
        return name


def encodable(value: Any) -> Any:
    """Replace what UTF-8 cannot hold: a model can write half of a surrogate pair as a JSON escape."""
    return json.loads(json.dumps(value, ensure_ascii=False).encode(errors="replace"))
