"""A cell's stored events and screenshots. They came out of a container, so none of it is trusted."""

import re
from pathlib import Path
from typing import NamedTuple

from harness.contract.events import EVENTS, Event
from harness.store.files import read_lines

MAX_IMAGE_BYTES = 4 << 20
# Never SVG, which can hold a script.
_SIGNATURES = {"png": rb"\x89PNG\r\n", "jpeg": rb"\xff\xd8\xff", "gif": rb"GIF8[79]a", "webp": rb"(?s)RIFF....WEBP"}


class Image(NamedTuple):
    kind: str
    data: bytes


def read_events(folder: Path) -> list[Event]:
    return [] if (folder / EVENTS).is_symlink() else read_lines(folder / EVENTS, Event)


def read_image(folder: Path, name: str) -> Image | None:
    """The screenshot that an event names, if it really is a picture in that very folder."""
    path = folder / name
    try:
        if Path(name).name != name or path.is_symlink() or not path.is_file() or path.stat().st_size > MAX_IMAGE_BYTES:
            return None
        data = path.read_bytes()
    except OSError:  # such as a name too long for the file system
        return None
    return next((Image(kind, data) for kind, start in _SIGNATURES.items() if re.match(start, data)), None)
