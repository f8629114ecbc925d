"""Runs a tool-calling agent of each library, at its defaults, in real cells. `make test-agents` runs this file.

Its name keeps `make test` from collecting it, since it installs the libraries from PyPI.
"""

import json
import shutil
from pathlib import Path

import pytest

from harness.contract.exchange import EXCHANGES
from tests.support import TASKS, FakeProvider, conch_eval, files_of, latest, write_suite

pytestmark = pytest.mark.container

# A library chooses some of its defaults by the model's id, so these are the ids of models.py.
MODEL_IDS = {
    "anthropic": "claude-sonnet-5-5",
    "openai": "gpt-6.2-sol",
    "gemini": "gemini-3.8-flash",
    "deepseek": "deepseek-flash",
    "mistral": "mistral-medium-latest",
    "openrouter": "z-ai/glm-5.3",
    "ollama": "qwen3",
}
# Each library, one of our providers, and the library's own name for that provider or its format.
AGENTS = [
    ("pydantic-ai", "anthropic", "anthropic"),
    ("pydantic-ai", "openai", "openai"),
    ("pydantic-ai", "gemini", "google"),
    ("pydantic-ai", "deepseek", "openai-chat"),
    ("langchain", "anthropic", "anthropic"),
    ("langchain", "openai", "openai-responses"),
    ("langchain", "gemini", "google_genai"),
    ("langchain", "ollama", "openai"),
    ("litellm", "anthropic", "anthropic"),
    ("litellm", "openai", "openai/responses"),
    ("litellm", "gemini", "gemini"),
    ("litellm", "deepseek", "deepseek"),
    ("litellm", "mistral", "mistral"),
    ("litellm", "openrouter", "openrouter"),
    ("openai-agents", "openai", "responses"),
    ("openai-agents", "ollama", "chat_completions"),
]
ROWS = {f"{library}-{provider}": (library, provider, prefix) for library, provider, prefix in AGENTS}
TASK = 'from harness import load_suite\nTASKS = [load_suite().task("app-tool")]'


@pytest.fixture(scope="module")
def folder(request, tmp_path_factory, image):
    """Makes one run of the selected rows, with `reference` behind each as a provider on loopback."""
    folder = tmp_path_factory.mktemp("agents")
    selected = [item.callspec.params["name"] for item in request.session.items if item.module is request.module]
    environment = {}
    for provider, model_id in MODEL_IDS.items():
        server = FakeProvider(provider, TASKS["app-tool"].solve, models=[model_id])
        request.addfinalizer(server.close)
        environment |= server.env

    rows = []
    for name in selected:
        library, provider, prefix = ROWS[name]
        command = ["/opt/agent/bin/python", "/agent.py", library, prefix]
        agent = f"Agent(Path('agent'), {command})"
        rows.append(f"Model({name!r}, {provider!r}, [{MODEL_IDS[provider]!r}], agent={agent}, price=Price(1, 1))")
    suite = write_suite(folder / "suite", tasks={"reused": TASK})
    (suite / "models.py").write_text(f"from pathlib import Path\nfrom harness import *\nMODELS = [{', '.join(rows)}]")
    shutil.copytree(Path(__file__).parent / "agent", suite / "agent")
    done = conch_eval("run", "--suite", suite, cwd=folder, env=environment, timeout=2400)
    assert done.returncode in (0, 3), done.said
    return folder


@pytest.mark.parametrize("name", ROWS)
def test_the_agent_calls_a_tool_and_answers_with_nothing_refused(folder, name):
    (cell,) = [cell for cell in latest(folder).cells if cell.model == name]
    assert (cell.cause, cell.reason) == ("passed", "")
    exchanges = map(json.loads, (files_of(folder, cell) / EXCHANGES).read_text().splitlines())
    assert [exchange["cause"] for exchange in exchanges] == [None, None]
    assert (cell.steps, cell.tokens.output > 0, cell.cost_estimated) == (1, True, False)
