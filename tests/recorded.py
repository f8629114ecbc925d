"""Real replies of real providers. They are not in this repository, so their tests skip without them."""

import json
import os
from pathlib import Path

import pytest

from tests.support import ROOT

NAMED = os.environ.get("CONCH_EVAL_RECORDINGS")
FOLDER = Path(NAMED) if NAMED else ROOT.parent / "shared" / "recorded"
PRESENT = any(FOLDER.glob("*.json"))
if NAMED and not PRESENT:
    raise FileNotFoundError(f"CONCH_EVAL_RECORDINGS names {NAMED}, which holds no recordings. Correct it, or unset it.")
needs_recordings = pytest.mark.skipif(not PRESENT, reason="set CONCH_EVAL_RECORDINGS to the recorded replies' folder")


def exchanges(name):
    return json.loads((FOLDER / f"{name}.json").read_text())["exchanges"]


def every_exchange():
    return [
        pytest.param(exchange, id=f"{path.stem}-{index}")
        for path in sorted(FOLDER.glob("*.json"))
        for index, exchange in enumerate(exchanges(path.stem))
    ]


def provider_of(exchange):
    """The provider whose wire format the exchange is in."""
    url = exchange["url"]
    if url.endswith("/responses"):
        return "openai"
    named = {"anthropic": "anthropic", "googleapis": "gemini", "deepseek": "deepseek", "mistral": "mistral"}
    return next((provider for word, provider in (named | {"ollama": "ollama"}).items() if word in url), "openrouter")
