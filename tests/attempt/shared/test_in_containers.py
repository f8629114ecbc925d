"""Text-only cells in real containers, shared and not."""

import pytest

from harness.sandbox.backend import LOCK_LABEL
from harness.store.cell_files import read_events
from tests.support import conch_eval, files_of, latest, leftovers, write_suite

pytestmark = pytest.mark.container
WIRES = ["anthropic", "openai", "gemini", "mistral"]
CASES = """
system: Answer in a word.
cases:
  - {id: right, prompt: ["Say one", "Say twö"], expect: [contains: twö]}
  - {id: wrong, prompt: Say three, expect: [contains: four]}
"""


def last_word(chat):
    return chat.prompt.text.split()[-1]


def test_requests_and_verdicts_are_the_same_shared_or_not_on_every_wire(tmp_path, provider, engine):
    containers = set()

    def note_containers(request):
        running = engine.api.containers(filters={"label": LOCK_LABEL})
        containers.update(one["Id"] for one in running if one["Labels"][LOCK_LABEL].startswith(str(tmp_path)))

    servers = {name: provider(name, last_word, intercept=note_containers) for name in WIRES}
    rows = ", ".join(f'Model("{name}", "{name}", ["fake"], price=Price(1, 1))' for name in WIRES)
    suite = write_suite(tmp_path / "suite", rows, {"_none": ""})
    (suite / "tasks/words.yaml").write_text(CASES)
    env = {name: value for server in servers.values() for name, value in server.env.items()}

    def run(folder, *flags):
        folder.mkdir()
        containers.clear()
        conch_eval("run", "--suite", suite, "--models", ",".join(WIRES), *flags, cwd=folder, env=env)
        made = latest(folder)
        assert not leftovers(engine, made.id)
        seen = {"verdicts": [(one.id, one.cause, one.reason, one.tokens, one.checks) for one in made.cells]}
        for cell in made.cells:
            seen[cell.id] = [event.model_dump(exclude={"at"}) for event in read_events(files_of(folder, cell))]
        for name, server in servers.items():
            seen[name] = sorted((str(chat.url), chat.headers.raw, chat.content) for chat in server.chats)
            server.requests.clear()
        return seen, len(containers)

    shared, few = run(tmp_path / "shared")
    apart, many = run(tmp_path / "apart", "--container-per-cell")
    assert shared == apart
    assert [verdict[1] for verdict in shared["verdicts"]] == ["passed"] * 4 + ["missed"] * 4
    assert ([len(shared[name]) for name in WIRES], few, many) == ([3] * 4, 4, 8)

    again = conch_eval("repro", shared["verdicts"][0][0], cwd=tmp_path / "shared")
    assert again.returncode == 0, again.said
