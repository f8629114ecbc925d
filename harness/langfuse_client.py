"""Connects to Langfuse through its own SDK.

Its errors can quote an item, so they are told by their kind alone and its log is never printed.
"""

import importlib.util
import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING

from harness.errors import SetupError, UsageError

if TYPE_CHECKING:
    from langfuse import Langfuse

KEYS = ("LANGFUSE_PUBLIC_KEY", "LANGFUSE_SECRET_KEY")
NO_KEYS = f"{' and '.join(KEYS)} are not both set"
ENVIRONMENT = "sdk-experiment"  # where the SDK puts an experiment's traces; the scores go with them


def has_keys(variables: Mapping[str, str]) -> bool:
    """Say whether Langfuse's keys are set. Raises `UsageError` if they are but the SDK is not installed."""
    if not all(variables.get(name, "").strip() for name in KEYS):
        return False
    if not importlib.util.find_spec("langfuse"):
        raise UsageError("Langfuse's SDK is not installed. Install the extra: pip install 'conch-evals[langfuse]'")
    return True


class _Failures(logging.Handler):
    """The SDK sends in the background, and reports what it drops only to its log."""

    count = 0

    def emit(self, record: logging.LogRecord) -> None:
        self.count += record.levelno >= logging.ERROR


@contextmanager
def connected(variables: Mapping[str, str], purpose: str) -> Iterator["Langfuse"]:
    """Yield a client. Raises `SetupError`, with `purpose` in the message, if any request fails."""
    from langfuse import Langfuse

    failures = _Failures()
    for logger in map(logging.getLogger, ("langfuse", "opentelemetry")):
        logger.handlers, logger.propagate = [failures], False
    public, secret = (variables[name].strip() for name in KEYS)
    url = (variables.get("LANGFUSE_BASE_URL") or variables.get("LANGFUSE_HOST") or "").strip() or None
    advice = "Check its keys, LANGFUSE_BASE_URL and any dataset's name."
    try:
        client = Langfuse(public_key=public, secret_key=secret, base_url=url, environment=ENVIRONMENT, sample_rate=1)
        yield client
        client.flush()
    except SetupError:
        raise
    except Exception as error:
        kind = f"HTTP {status}" if (status := getattr(error, "status_code", None)) else type(error).__name__
        raise SetupError(f"Langfuse did not {purpose} ({kind}). {advice}") from None
    if failures.count:
        raise SetupError(f"Langfuse did not {purpose} in full: some requests failed.")
