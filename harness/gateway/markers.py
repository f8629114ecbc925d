"""Stores a server's or an environment's secret as a marker that names its source, and puts it back for a verdict."""

import json
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import partial
from urllib.parse import quote, unquote

from harness.contract.environment import Environment, Services
from harness.contract.spec import Script
from harness.contract.untrusted import parse_untrusted
from harness.gateway.redact import MIN_KEY_LENGTH, Redactor, T, each_value, spellings_of, with_whole_keys
from harness.suite.apps.apps import Apps

_OPENING = "[secret:"
_ESCAPED = "[secret::"  # an opening that was in the text already, so that typing a marker gains a model nothing
_NUMBER = "[secret:#]"  # before the digits of a number that held a secret, and had to become text
_MARKER = re.compile(r"\[secret:(?::|([\w$/.%~-]+)(?: (\d{1,3}))?\])", re.ASCII)
_ORIGIN = re.compile(r"^https?(?::|%3A)(?:\\*/|%2F){2}(?:[\w.:-]|%3A)+(?=\\*/|%2F)")  # of a URL, in any spelling
_FRAGMENT = 16  # characters of a secret that are removed from a message even without the rest
_CUT_FRAGMENT = 4  # the same, beside the ellipsis of a text that was cut


class Markers(Redactor):
    """Removes the keys, and marks the `secrets` of one cell. Those are by source, such as `$TOKEN` or `shop/CITY`.

    What `hide` gives can be restored, so it must be hidden only once. `text` and `data` are for logs.
    """

    def __init__(self, keys: Redactor, secrets: Mapping[str, str]) -> None:
        super().__init__([*keys.given, *secrets.values()])
        self._secrets = secrets
        for source, value in secrets.items():
            for number, spelling in enumerate(spellings_of(value) if len(value) >= MIN_KEY_LENGTH else ()):
                self.marks[spelling] = f"{_OPENING}{quote(source, '$/')}{f' {number}' if number else ''}]"
        self._replacements = self.marks | {_OPENING: _ESCAPED}
        self._pattern = re.compile("|".join(map(re.escape, self._replacements)))

    def hide(self, value: T) -> T:
        return each_value(value, self._hide)

    def finds_any(self, text: str) -> bool:
        return _OPENING in text or super().finds_any(text)

    def joined(self, stream: str) -> str:
        return with_whole_keys(stream, self.keys) if self.keys and any(self._secrets.values()) else stream

    def hide_json(self, content: bytes) -> bytes:
        """Hide the secrets in a cell's file of JSON or JSON Lines, so that it stays valid if it was."""
        if not self.finds_any(content.decode(errors="replace")):
            return content
        with suppress(ValueError):
            return self._hide_document(content)
        lines = []
        for line in content.splitlines(keepends=True):
            try:
                lines.append(self._hide_document(line))
            except ValueError:
                lines.append(self.hide(line))
        return b"".join(lines)

    def hide_script(self, script: Script) -> Script:
        return self.hide(script).model_copy(update={"tools": script.tools, "apps": script.apps})  # only names

    def restored(self, value: T) -> tuple[T, set[str]]:
        """Undo `hide`, with today's secrets. Also return the sources that have no value today, whose markers stay."""
        missing: set[str] = set()
        return each_value(value, partial(self._restore, missing)), missing

    def restore(self, value: T) -> T:
        return self.restored(value)[0]

    def clean(self, message: str) -> str:
        """Remove secrets from a message that may quote them cut short, reflowed or in another letter case."""
        for spelling, marker in self.marks.items():
            if _ORIGIN.match(spelling):
                message = message.replace(spelling, marker)
        for spelling, marker in self.marks.items():
            # A URL's origin by itself is no secret, and says which server is meant.
            message = _without_fragments(message, " ".join(_ORIGIN.sub("", spelling).split()), marker)
        return message

    def _hide_document(self, document: bytes) -> bytes:
        parsed = parse_untrusted(document)
        # The outermost names are our own fields.
        hidden = {name: self.hide(part) for name, part in parsed.items()} if type(parsed) is dict else self.hide(parsed)
        return json.dumps(hidden, ensure_ascii=False).encode() + b"\n" * document.endswith(b"\n")

    def _hide(self, value: str | int) -> str | int:
        if not self.finds_any(str(value)):
            return value
        hidden = self._pattern.sub(lambda found: self._replacements[found[0]], str(value))
        return hidden if isinstance(value, str) else _NUMBER + hidden

    def _restore(self, missing: set[str], value: str | int) -> str | int:
        if isinstance(value, int) or _OPENING not in value:
            return value
        restored = _MARKER.sub(partial(self._value_of, missing), value)
        if value.startswith(_NUMBER):
            with suppress(ValueError):
                return int(restored.removeprefix(_NUMBER))
        return restored

    def _value_of(self, missing: set[str], marker: re.Match[str]) -> str:
        if marker[1] is None:
            return _OPENING
        source, number = unquote(marker[1]), int(marker[2] or 0)
        spellings = spellings_of(self._secrets.get(source, ""))
        if spellings[0] and number < len(spellings):
            return spellings[number]
        missing.add(source)
        return marker[0]


def markers_for(
    keys: Redactor,
    apps: Apps,
    servers: Iterable[str],
    environment: Environment | None,
    services: Services | None = None,
) -> Markers:
    return Markers(keys, apps.secrets_of(servers, environment, services) | apps.secrets)


def _without_fragments(message: str, secret: str, marker: str) -> str:
    size = min(max(len(secret), MIN_KEY_LENGTH), _FRAGMENT)
    folded, secret = _fold(message), _fold(secret)
    covered = [False] * len(message)
    for start in range(len(message) - size + 1):
        if folded[start : start + size] in secret:
            covered[start : start + size] = [True] * size
    for cut in re.finditer(r"…|\.\.\.", message):
        for length in range(_CUT_FRAGMENT, size):
            if folded.endswith(secret[:length], 0, cut.start()):
                covered[cut.start() - length : cut.start()] = [True] * length
            if folded.startswith(secret[-length:], cut.end()):
                covered[cut.end() : cut.end() + length] = [True] * length
    for existing in _MARKER.finditer(message):  # a source's name may be like its value
        covered[existing.start() : existing.end()] = [False] * len(existing[0])
    parts = []
    for place, character in enumerate(message):
        if not covered[place]:
            parts.append(character)
        elif place == 0 or not covered[place - 1]:
            parts.append(marker)
    return "".join(parts)


def _fold(text: str) -> str:
    """Return lower case of the same length."""
    return text.replace("İ", "i").lower()
