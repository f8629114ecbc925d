"""How one Conch is set up. Nothing else changes its prompt: it reads no clock and no environment variable."""

from dataclasses import dataclass
from datetime import date

from conch.modes import ADAPTIVE, Mode
from conch.tools.search import SearchProvider


@dataclass(frozen=True)
class ConchSettings:
    mode: Mode = ADAPTIVE
    today: date | None = None
    search: SearchProvider | None = None
    blocks: bool = False  # whether the client can show related questions, source cards and drafts
