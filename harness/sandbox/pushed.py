"""Describes an image in a registry, for a back end that has no engine to ask about it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field


@dataclass(frozen=True)
class PushedImage:
    reference: str  # NAME@DIGEST
    id: str  # the hash of its configuration, which is its id in Docker's classic image store
    architecture: str
    configuration: str = field(default="{}", repr=False)  # all of it, with its history, as JSON
    user: str = ""
    entrypoint: Sequence[str] = ()
    sets_home: bool = False
    labels: Mapping[str, str] = field(default_factory=dict)
    volumes: Sequence[str] = ()
