"""Decides whether a suite's Dockerfiles and install scripts get the host's network, proxy and index settings."""

import os

from harness.errors import UsageError

BUILD_NETWORK = "CONCH_EVAL_BUILD_NETWORK"


def builds_on_host_network(*, is_data: bool) -> bool:
    choice = os.environ.get(BUILD_NETWORK, "").strip()
    if choice.lower() not in ("", "host"):
        raise UsageError(f"{BUILD_NETWORK} can only be `host`, not {choice!r}. Correct it, or unset it.")
    return bool(choice) or not is_data
