"""Reads each format's faults.toml: the signs by which a provider's errors are known.

A provider has three tables. `statuses` gives the HTTP status that a code stands for, since an error inside a stream has
none. `codes` and `phrases` list, for each meaning, patterns for a whole code and for a part of the message. All apply
to every provider, because proxies and routers pass on one another's errors.
"""

import re
import tomllib
from collections import defaultdict
from pathlib import Path
from typing import Any


def _tables(kind: str) -> list[dict[str, Any]]:
    tables = []
    for path in sorted(Path(__file__).parent.glob("*/faults.toml")):
        tables += [provider.get(kind, {}) for provider in tomllib.loads(path.read_text(encoding="utf-8")).values()]
    return tables


def _patterns(kind: str) -> dict[str, re.Pattern[str]]:
    by_meaning: dict[str, list[str]] = defaultdict(list)
    for table in _tables(kind):
        for meaning, patterns in table.items():
            by_meaning[meaning] += patterns
    return {meaning: re.compile("|".join(patterns), re.IGNORECASE) for meaning, patterns in by_meaning.items()}


STATUSES: dict[str, int] = {code: status for table in _tables("statuses") for code, status in table.items()}
CODES = _patterns("codes")
PHRASES = _patterns("phrases")
