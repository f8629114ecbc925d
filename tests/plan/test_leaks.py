"""Dummy keys are planted on each route into a cell and into the output folder."""

import base64
import html
import json
import re
from urllib.parse import unquote

import httpx
import pytest

from harness.errors import UsageError
from harness.export.formats import EXPORTS
from harness.images.build import Builder
from harness.plan.settings import Settings
from harness.run.runner import planning
from harness.store.layout import Output
from harness.suite.load import load_suite
from tests.in_process import InProcessBackend, Listener, run_in_process
from tests.support import conch_eval, write_suite

# Each has characters that JSON, a URL and HTML would spell in their own ways.
KEYS = {
    "MISTRAL_API_KEY": 'sk-unused/"<&>+\\0123456789',
    "ANTHROPIC_AUTH_TOKEN": "not-read/by-us<0123456789",
    "OWN_KEY": "of-a-row/0123456789&abc",
    "TEAM": "in-a-header/0123456789&abc",
    "GITHUB_TOKEN": "ghp_0123456789/abcdefghij",
}
ROWS = """
from harness import *
MODELS = [Model("own", "compatible", ["m"], base_url="http://127.0.0.1:9/v1", key_variable="OWN_KEY",
                headers={{"X-Team": "${{TEAM}}"}})]
VARIANTS = [{variant}]
"""
TASK = """
from pathlib import Path
from harness import *
KEY = {key!r}
def check(record):
    {check}
def script(random):
    {draw}
    return Script(**dict(turns=[Say(text="Hello")]) | dict({script}))
TASK = Task(id="one", script=script, check=check, **dict(summary="") | dict({task}))
"""


def suite_with(folder, key, *, files=(), server=None, variant="", script="", task="", check="pass", draw="pass"):
    texts = dict.fromkeys(files, f"A={key}\n") | {
        "models.py": ROWS.format(variant=variant.replace("KEY", repr(key))),
        "tasks/one.py": TASK.format(key=key, script=script, task=task, check=check, draw=draw),
        "mcp.json": json.dumps({"mcpServers": {"shop": server or {"command": "x"}}}).replace(
            "KEY", json.dumps(key)[1:-1]
        ),
        "box/Dockerfile": "FROM scratch\n",
        "project/notes.txt": "Public.",
    }
    for name, text in texts.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


def decodings(text, depth=4):
    """Yields the text, and what undoing any sequence of base64, JSON, URL and HTML escapes makes of it."""
    yield text
    runs = re.findall(r"[\w+/-]{16,}", text, re.ASCII)
    decoded = "\n".join(base64.urlsafe_b64decode(run[: len(run) // 4 * 4]).decode(errors="replace") for run in runs)
    for plainer in (decoded, re.sub(r'\\(["\\/])', r"\1", text), unquote(text), html.unescape(text)):
        if depth and plainer not in ("", text):
            yield from decodings(plainer, depth - 1)


def keys_in(*texts):
    return {name for text in texts for plain in decodings(text) for name, key in KEYS.items() if key in plain}


def stored(out):
    return [f"{path} {path.read_text(errors='replace')}" for path in out.rglob("*") if path.is_file()]


def test_the_search_finds_a_key_in_each_encoding():
    key = KEYS["MISTRAL_API_KEY"]
    nested = json.dumps(json.dumps({"a": key}))
    for text in (nested, html.escape(nested), base64.b64encode(f"x{key}\n\n\n".encode()).decode()):
        assert keys_in(text) == {"MISTRAL_API_KEY"}


APPS = 'apps=["shop"]'
FILES = 'files={"/a": Path("project")}'
ROUTES = {
    "turns > text": {"script": "turns=[Say(text=KEY)]"},
    "system": {"script": "system=KEY"},
    "setup": {"script": "setup=KEY"},
    "after": {"script": "after=KEY"},
    "site": {"script": "site=[KEY]"},
    "data > a > b": {"script": 'data={"a": [{"b": KEY}]}'},
    "at data,": {"script": "data={KEY: 1}"},
    "expected > a": {"script": 'expected={"a": KEY}'},
    "files > a": {"script": 'files={"a": KEY.encode()}'},
    "files > src/config.py": {"script": 'files={".": Path("project")}', "files": ["project/src/config.py"]},
    "files > .env": {"script": 'files={".env": Path("project/.env")}', "files": ["project/.env"]},
    "summary": {"task": "summary=KEY"},
    "idle+v, at system": {"variant": 'Variant("v", system=KEY)'},
    "shop, at args": {"script": APPS, "server": {"command": "x", "args": ["--key=KEY"]}},
    "environment > env > A": {"task": 'environment=Environment("x", env={"A": KEY})'},
    "environment > /a/b": {"task": f'environment=Environment("x", {FILES})', "files": ["project/b"]},
    "environment > /a/c": {"task": f'environment=Environment("x", after=After({FILES}))', "files": ["project/c"]},
    "environment > /a/d": {"task": f'environment=Environment("x", solution=Solution({FILES}))', "files": ["project/d"]},
    "box/config": {"task": 'environment=Environment(Path("box"))', "files": ["box/config"]},
    "box/.env": {"task": 'environment=Environment(Path("box"), plain_build=True)', "files": ["box/.env"]},
    "fixtures, at server.py": {"files": ["fixtures/server.py"]},
    "image/fragment.Dockerfile": {"files": ["image/fragment.Dockerfile"]},
    "list of packages": {"files": ["image/requirements.txt"]},
}
# A token that is no model's may be given to a server in these ways.
SERVERS_ROUTES = {
    "shop, at env > A": {"script": APPS, "server": {"command": "x", "env": {"A": "Bearer KEY"}}},
    "shop, at headers > A": {"script": APPS, "server": {"url": "http://127.0.0.1:9", "headers": {"A": "KEY"}}},
}


@pytest.mark.parametrize("place", ROUTES | SERVERS_ROUTES)
def test_what_holds_a_key_is_refused_by_name_before_anything_starts(tmp_path, place):
    for number, (name, key) in enumerate(KEYS.items()):
        if name == "GITHUB_TOKEN" and place in SERVERS_ROUTES:
            continue
        suite, backend = (
            suite_with(tmp_path / f"s{number}", key, **(ROUTES | SERVERS_ROUTES)[place]),
            InProcessBackend(),
        )
        with pytest.raises(UsageError) as raised:
            run_in_process(tmp_path / "out", env=KEYS, suite=suite, models=["idle"], backend=backend)
        assert place in str(raised.value)
        assert f"the key from {name}" in str(raised.value)
        assert (backend.started, keys_in(str(raised.value), *stored(tmp_path / "out"))) == (0, set())


PRIVATE = ["project/.env", "project/deep/PROD.ENV", "project/.git/config", "project/.aws/credentials", ".env"]
SURVIVED = {
    "private-files": ("pass", {"script": 'files={".": Path("project")}', "files": PRIVATE}),
    "a-miss": ("fail", {"check": "raise Miss(KEY + repr(KEY))"}),
    "a-crashed-check": ("error", {"check": "raise ValueError(KEY)"}),
    "a-later-script": ("error", {"script": "system=KEY if random.random() != FIRST else None"}),
    "a-later-crash": ("error", {"draw": "assert random.random() == FIRST, KEY"}),
    "a-provider's-error": ("error", {}),
}


@pytest.mark.parametrize("route", SURVIVED)
def test_no_key_reaches_a_cell_a_provider_or_the_output_folder(tmp_path, provider, route):
    status, planted = SURVIVED[route]
    everything = " ".join(KEYS.values())
    suite, out = suite_with(tmp_path / "suite", everything, **planted), tmp_path / "out"
    with (suite / "tasks/one.py").open("a") as task:
        task.write("from random import Random\nFIRST = Random('0/one/1').random()\n")
    (suite / "project/settings").symlink_to(suite / ".env" if planted.get("files") else "notes.txt")
    refusal = httpx.Response(400, json={"error": {"message": everything}}) if not planted else None
    server = provider("deepseek", lambda chat: everything, intercept=lambda request: refusal)
    cells, progress = [], Listener()
    backend = InProcessBackend(cells.append)
    settings = {"suite": suite, "models": ["deepseek:fake"], "trials": 2, "seed": 0}
    run = run_in_process(out, env=KEYS | server.env, backend=backend, progress=progress, **settings)
    for name in EXPORTS.keys() - {"labels"}:  # which needs a judged run
        EXPORTS[name].write(run, Output(out), out / f"export-{name}", lambda warning: None)

    assert status in [cell.status for cell in run.cells]
    sent = [cell.spec.model_dump_json() + cell.events[-2].model_dump_json() for cell in cells]
    assert keys_in(*sent, *(chat.content.decode() for chat in server.chats), *progress.said, *stored(out)) == set()
    if route == "private-files":
        assert cells[0].spec.script.files == {"notes.txt": b"Public."}


def test_a_key_of_the_env_file_is_refused_and_never_quoted(tmp_path):
    key = "sk-only-in-the-file-0123456789"
    (tmp_path / "keys").write_text(f"OPENAI_API_KEY={key}\n")
    for name, planted, said in [
        ("sent", {"script": "system=KEY"}, "holds the key from OPENAI_API_KEY"),
        ("raised", {"draw": "raise ValueError(KEY)"}, "[key removed]"),
        ("cut", {"draw": "raise ValueError(KEY[:-1])"}, "[key removed]"),
    ]:
        suite = suite_with(tmp_path / name, key, **planted)
        done = conch_eval("run", "--suite", suite, "--models", "idle", "--env-file", "keys", "--dry-run", cwd=tmp_path)
        assert (done.returncode, said in done.said, key[:-1] in done.said) == (2, True, False), done.said


def test_a_word_that_stands_in_for_a_key_may_be_sent(tmp_path):
    suite = suite_with(tmp_path / "suite", "placeholder", script="system=KEY", files=["fixtures/page.html"])
    run = run_in_process(tmp_path / "out", env={"OPENAI_API_KEY": "placeholder"}, suite=suite, models=["idle"])
    assert run.cells[0].status == "pass"


@pytest.mark.container
def test_a_build_with_no_run_refuses_a_key(tmp_path, engine, image, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEYS["OWN_KEY"])
    suite = suite_with(tmp_path, KEYS["OWN_KEY"], files=["fixtures/a.py", "box/config"])
    with pytest.raises(UsageError, match=r"fixtures/a\.py, holds the key from OPENAI_API_KEY"):
        Builder(engine).build(load_suite(suite))
    with pytest.raises(UsageError, match="box/config holds the key"):
        Builder(engine).build_folder("agent", suite / "box")


def test_a_row_with_its_own_server_is_planned_and_searched_when_a_key_is_set(tmp_path, provider):
    key, url = "made-up-key-0123456789abcdef", provider("openrouter").url
    row = f'Model("own", "compatible", ["fake"], base_url="{url}", key_variable="OWN_KEY")'
    settings = Settings(suite=write_suite(tmp_path / "suite", row), tasks=("form",), out=tmp_path / "out")
    with planning(settings, {"OWN_KEY": key}) as ready:
        assert [model.name for model in ready.plan.models] == ["own"]

    leaky = write_suite(tmp_path / "leaky", row.replace('["fake"]', f'["fake", "{key}"]'))
    settings = Settings(suite=leaky, tasks=("form",), out=tmp_path / "out")
    with pytest.raises(UsageError, match="row own, at ids, holds the key"), planning(settings, {"OWN_KEY": key}):
        pass
