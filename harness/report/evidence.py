"""A cell's stored events and screenshots. They came out of a container, so none of it is trusted."""

from pathlib import Path
from typing import NamedTuple

from harness.contract.events import EVENTS, Event
from harness.store.files import read_lines

MAX_IMAGE_BYTES = 4 << 20
_SIGNATURES = {b"\x89PNG\r\n\x1a\n": "png", b"\xff\xd8\xff": "jpeg"}  # never SVG, which can hold a script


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
    return next((Image(kind, data) for start, kind in _SIGNATURES.items() if data.startswith(start)), None)
