"""Finds the certificates that the host trusts. Behind a company's proxy they are more than the public roots."""

import os
import ssl
from pathlib import Path

import certifi

from harness.errors import UsageError

_VARIABLES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE")


def ca_bundle(*first: str) -> Path:
    """Return the file that the first of the usual variables names, or else the system's."""
    for variable in (*first, *_VARIABLES):
        if named := os.environ.get(variable, "").strip():
            if not Path(named).is_file():
                raise UsageError(f"{variable} names {named}, which is not a file. Correct it, or unset it.")
            return Path(named)
    return Path(ssl.get_default_verify_paths().cafile or certifi.where())
