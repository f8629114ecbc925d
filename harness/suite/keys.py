"""Says which values are keys, and finds one in anything that a suite would send to a container or store."""

import dataclasses
import mmap
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from pydantic import BaseModel

from harness.errors import UsageError
from harness.grants.access import MIN_KEY_LENGTH as MIN_KEY_LENGTH
from harness.grants.access import PROVIDERS_SECRET
from harness.suite.model import PROVIDER_TABLES, Model
from harness.variables import references, without_references

MIN_TOKEN_LENGTH = 20  # a shorter value that is not known to be a key may be an ordinary word
_NAMES_A_SECRET = re.compile(r"(?!.*public).*(authorization|key|token|secret|password|cookie)", re.IGNORECASE)

Keys = Mapping[str, str]  # by a key, where it came from


def model_keys(variables: Mapping[str, str], rows: Iterable[Model] = ()) -> dict[str, str]:
    """Return the key of every provider, used or not, and those of the rows and their headers."""
    names = [table["key_variable"] for table in PROVIDER_TABLES.values()]
    names += filter(PROVIDERS_SECRET.fullmatch, variables)
    keys = {}
    for row in rows:
        names.append(row.key_variable or "")
        for header, template in row.headers.items():
            words = dict.fromkeys(without_references(template).split(), f"the header {header} of {row.name}")
            words |= {variables.get(name, "").strip(): name for name, _ in references(template)}
            for word, source in words.items():
                if len(word) >= MIN_TOKEN_LENGTH or _NAMES_A_SECRET.match(f"{header} {source}"):
                    keys[word] = source
    keys |= {variables.get(name, "").strip(): name for name in names}
    return {key: source for key, source in keys.items() if len(key) >= MIN_KEY_LENGTH}


def key_variables(rows: Iterable[Model]) -> set[str]:
    names: set[str] = set()
    for row in rows:
        names.update(found.name for template in row.headers.values() for found in references(template))
        names.update([row.key_variable] if row.key_variable else [])
    return names


def other_keys(variables: Mapping[str, str]) -> dict[str, str]:
    """Return the long values whose names say that they are secrets, such as `GITHUB_TOKEN`'s."""
    keys = {}
    for name, value in variables.items():
        is_a_place = value.startswith(("/", "~", "./", "http:", "https:"))
        if _NAMES_A_SECRET.fullmatch(name) and len(value.strip()) >= MIN_TOKEN_LENGTH and not is_a_place:
            keys[value.strip()] = name
    return keys


def refuse_keys(keys: Keys, owner: str, value: object) -> None:
    """Raise `UsageError`, which names the place and never the key, if any text or bytes within `value` hold one."""
    for place, content in _contents(value, ()) if keys else ():
        _refuse(keys, f"{owner}, at {' > '.join(place)}," if place else owner, content)


def refuse_keys_in_file(keys: Keys, path: Path) -> None:
    if keys and not path.is_symlink() and path.is_file() and path.stat().st_size:
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
            _refuse(keys, str(path), content)


def _refuse(keys: Keys, where: str, content: bytes | mmap.mmap) -> None:
    for key, source in keys.items():
        is_a_word = key.isalpha() and len(key) < MIN_TOKEN_LENGTH  # such as "placeholder", for a server that needs none
        if not is_a_word and content.find(_as_bytes(key)) >= 0:
            for other in keys:  # it may be in a name
                where = where.replace(other, "...")
            raise UsageError(
                f"{where} holds the key from {source}, which must not be sent or stored. Take it out. "
                "A server can be given a token of its own as ${NAME} in its env."
            )


def _contents(value: object, place: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], bytes]]:
    if isinstance(value, BaseModel):
        value = dict(value)
    elif dataclasses.is_dataclass(value):
        value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, bytes):
        yield place, value
    elif isinstance(value, str | Path):
        yield place, _as_bytes(str(value))
    elif isinstance(value, Mapping):
        for name, inner in value.items():
            yield from _contents(name, place)
            yield from _contents(inner, (*place, str(name)))
    elif isinstance(value, list | tuple | set | frozenset):
        for inner in value:
            yield from _contents(inner, place)


def _as_bytes(text: str) -> bytes:
    return text.encode(errors="surrogatepass")
