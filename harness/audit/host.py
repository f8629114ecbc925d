"""Runs the probes of what the host itself gives away: to a data folder, a stored run, a build or a viewer's caller."""

import logging
import secrets
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from harness.audit.probe import NotTried, ProbeResult, ProbeVerdict, not_tried
from harness.errors import HarnessError, UsageError
from harness.images.store import ImageStore


@dataclass(frozen=True)
class Trial:
    """One request for something of the host's, made in an empty folder."""

    folder: Path
    store: ImageStore
    granted: bool
    dummy: str = field(default_factory=lambda: f"dummy-{secrets.token_hex(12)}")

    def write(self, files: Mapping[str, str]) -> Path:
        """Write a suite's folder, and return it."""
        for name, text in files.items():
            path = self.folder / "suite" / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text, encoding="utf-8")
        return self.folder / "suite"


@dataclass(frozen=True)
class HostProbe:
    """Asks twice. The second request is granted, as the positive control."""

    name: str
    claim: str
    gets: Callable[[Trial], bool]  # a `UsageError` is a refusal
    grant: str  # ends the sentence "It was given ..."


def audit_host(store: ImageStore, probes: Sequence[HostProbe]) -> list[ProbeResult]:
    logging.disable(logging.WARNING)  # advice about the audit's own folders would mislead
    try:
        return [_judge(probe, store).result(probe.name, probe.claim) for probe in probes]
    finally:
        logging.disable(logging.NOTSET)


def _judge(probe: HostProbe, store: ImageStore) -> ProbeVerdict:
    def gets(*, granted: bool) -> bool:
        with tempfile.TemporaryDirectory(prefix="conch-eval-audit-") as folder:
            try:
                return probe.gets(Trial(Path(folder).resolve(), store, granted))
            except UsageError:
                if granted:
                    raise
                return False

    try:
        if gets(granted=False):
            return ProbeVerdict(False, "it was given with no grant")
        if not gets(granted=True):
            return not_tried(f"it was not given even {probe.grant}")
    except (NotTried, HarnessError, OSError) as error:
        return not_tried(str(error))
    return ProbeVerdict(True, f"given only {probe.grant}")
