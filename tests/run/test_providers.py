"""Cells on providers that the tests run on loopback: keys, helpers, money and faults."""

import json
import runpy
import time

import httpx
import pytest

from harness.contract.events import EVENTS
from tests.support import ROOT, TASKS, conch_eval, files_of, latest, sse, streamed, write_suite

pytestmark = pytest.mark.container
WIRES = ["anthropic", "openai", "gemini", "mistral"]
PRICE = "price=Price(1, 1)"


def run(tmp_path, rows, *arguments, env):
    done = conch_eval("run", "--suite", write_suite(tmp_path / "suite", rows), *arguments, cwd=tmp_path, env=env)
    return done, latest(tmp_path)


def cost_of(tokens):
    return pytest.approx((tokens.input + tokens.output) / 1e6)


@pytest.mark.parametrize("partner", WIRES)
def test_switch_passes_for_every_ordered_pair(tmp_path, provider, partner):
    servers = {name: provider(name, TASKS["switch"].solve) for name in WIRES}
    rows = ", ".join(f'Model("{name}", "{name}", ["fake"], partner="{partner}", {PRICE})' for name in WIRES)
    tested = [name for name in WIRES if name != partner]
    env = {name: value for server in servers.values() for name, value in server.env.items()}
    _, made = run(tmp_path, rows, "--models", ",".join(tested), "--tasks", "switch", env=env)
    assert [(cell.model, cell.cause, cell.steps) for cell in made.cells] == [(name, "passed", 1) for name in tested]
    assert [len(servers[name].chats) for name in (*tested, partner)] == [2, 2, 2, 6]
    for cell in made.cells:
        (helper,) = cell.helpers
        assert (helper.role, helper.model) == ("partner", f"{partner}:fake")
        assert (cell.cost_usd, helper.cost_usd) == (cost_of(cell.tokens), cost_of(helper.tokens))
        assert cell.attempts[0].spent_usd == cost_of(cell.tokens + helper.tokens)


def test_a_live_repro_asks_the_partners_own_server(tmp_path, provider):
    tested, own, public = (provider(name, TASKS["switch"].solve) for name in ("mistral", "deepseek", "deepseek"))
    rows = f'Model("a", "mistral", ["fake"], partner="b"), Model("b", "deepseek", ["fake"], base_url="{own.url}")'
    run(tmp_path, rows, "--models", "a", "--tasks", "switch", env=tested.env | public.env)
    again = conch_eval("repro", "a.switch.1", "--live", cwd=tmp_path, env=tested.env | public.env)
    assert (again.returncode, len(own.chats), public.requests) == (0, 4, [])


def test_a_partners_failure_is_an_error(tmp_path, provider):
    rows = 'Model("a", "mistral", ["fake"], partner="b"), Model("b", "deepseek", ["fake"])'
    env = provider("mistral", TASKS["switch"].solve).env | provider("deepseek").env
    done, made = run(tmp_path, rows, "--models", "a", "--tasks", "switch", env=env)
    assert (done.returncode, made.cells[0].status, made.cells[0].cost_usd) == (3, "error", None)
    assert made.cells[0].reason.startswith("The partner failed. Wanted the refund started")
    assert "The cost of a is unknown" in done.stderr


def test_a_blind_model_gets_a_description_or_the_reason(tmp_path, provider):

    read = runpy.run_path(str(ROOT / "tasks/canvas.py"))["read_display"]
    blind, eyes = (
        provider("mistral", TASKS["canvas"].solve),
        provider("gemini", lambda chat: read(chat.prompt.images[0])),
    )
    rows = f'Model("helped", "mistral", ["fake"], sees=False, describer="eyes", {PRICE}), '
    rows += f'Model("alone", "mistral", ["fake"], sees=False), Model("eyes", "gemini", ["fake"], {PRICE})'
    _, made = run(tmp_path, rows, "--models", "helped,alone", "--tasks", "canvas", env=blind.env | eyes.env)
    helped, alone = made.cells
    assert (helped.status, helped.helpers[0].role) == ("pass", "describer")
    assert helped.cost_usd == cost_of(helped.tokens + helped.helpers[0].tokens)
    assert (alone.status, "cannot see images, and it has no describer" in alone.reason) == ("fail", True)
    assert not any(b"image_url" in chat.content for chat in blind.chats)
    assert [b"water meter" in chat.content for chat in eyes.chats] == [False]


def test_a_rejected_key_is_reported_once_and_never_stored(tmp_path, provider):
    def echo(request):
        key = request.headers.get("x-goog-api-key") or request.headers["authorization"]
        return httpx.Response(401, json={"error": {"message": f"Incorrect API key: {key}"}})

    servers = {name: provider(name, intercept=echo) for name in [*WIRES, "deepseek", "openrouter"]}
    env = {name: value for server in servers.values() for name, value in server.env.items()}
    rows = ", ".join(f'Model("{name}", "{name}", ["fake"])' for name in servers)
    done, made = run(tmp_path, rows, "--tasks", "ask,memory,form", "--jobs", 4, env=env)
    assert done.returncode == 3
    stored = done.said + "".join(path.read_text() for path in (tmp_path / ".evals").rglob("*") if path.is_file())
    assert "[key removed]" in stored
    for name, server in servers.items():
        assert [cell.cause for cell in made.cells if cell.model == name] == [
            "bad-key",
            "model-stopped",
            "model-stopped",
        ]
        assert len(server.chats) == 1
        assert server.key not in stored


@pytest.mark.parametrize("inject", [False, True])
def test_a_cell_holds_one_variable_and_the_real_key_only_when_asked(tmp_path, provider, engine, inject):
    seen = []

    def look_at_the_cell(request):
        if request.method == "POST":
            (folder,) = (tmp_path / ".evals/runs").iterdir()
            (cell,) = engine.api.containers(filters={"label": f"conch-eval.run={folder.name}"})
            seen.append(engine.api.inspect_container(cell["Id"]))

    server, other = (
        provider("mistral", lambda chat: f"It is {server.key}", intercept=look_at_the_cell),
        provider("openai"),
    )
    arguments = ["--models", "mistral:fake", "--tasks", "ask", *["--inject-key"] * inject]
    _, made = run(tmp_path, "", *arguments, env=server.env | other.env)
    (variable,) = [entry for entry in seen[0]["Config"]["Env"] if "KEY" in entry or "URL" in entry]
    assert variable.startswith(f"MISTRAL_API_KEY={server.key if inject else 'stand-in-'}")
    assert (made.inject_key, server.key in json.dumps(seen), other.key in json.dumps(seen)) == (inject, inject, False)
    assert server.chats[0].headers["authorization"] == f"Bearer {server.key}"
    assert "[key removed]" in (files_of(tmp_path, made.cells[0]) / EVENTS).read_text()
    assert not any(server.key in path.read_text() for path in (tmp_path / ".evals").rglob("*") if path.is_file())


def test_the_budget_cuts_off_a_runaway_and_skips_the_rest(tmp_path, provider):
    def forever(chat):
        while True:
            chat.call("list_files")

    server, rows = provider("mistral", forever), 'Model("dear", "mistral", ["fake"], price=Price(1000, 1000))'
    _, made = run(tmp_path, rows, "--tasks", "ask,memory", "--max-usd", 3, "--jobs", 1, env=server.env)
    assert [(cell.status, cell.cause) for cell in made.cells] == [("error", "over-budget"), ("skipped", "budget-spent")]
    assert 3 <= made.spent_usd < 3 + made.spent_usd / len(server.chats) * 1.2
    assert "--max-usd" in made.cells[1].reason
    more = conch_eval("run", "--resume", "--max-usd", 900, "--dry-run", cwd=tmp_path, env=server.env)
    assert (more.returncode, "Budget: $900" in more.stdout) == (0, True)


@pytest.mark.parametrize("cause", ["no-credit", "over-budget"])
def test_resume_measures_the_cell_that_met_the_obstacle(tmp_path, provider, cause):
    def no_credit_at_first(request):
        return httpx.Response(402, json={}) if cause == "no-credit" and len(server.chats) == 1 else None

    server = provider("mistral", TASKS["ask"].solve, intercept=no_credit_at_first)
    rows = f'Model("a", "mistral", ["fake"], {PRICE})'
    run(tmp_path, rows, "--tasks", "ask", "--max-usd", 0.000001, env=server.env)
    assert conch_eval("run", "--resume", "--max-usd", 1, cwd=tmp_path, env=server.env).returncode == 0
    assert [one.cause for one in latest(tmp_path).attempts] == [cause, "passed"]


def test_a_cut_stream_starts_the_cell_again_and_repairs_are_counted(tmp_path, provider):
    def cut_once(request):
        return streamed(sse({"choices": [{"delta": {"content": "It is"}}]})) if len(server.chats) == 1 else None

    def sloppy(chat):
        chat.call("recall", query=5)
        return TASKS["ask"].solve(chat)

    server = provider("mistral", sloppy, intercept=cut_once)
    _, made = run(tmp_path, f'Model("a", "mistral", ["fake"], {PRICE})', "--tasks", "ask", env=server.env)
    (cell,) = made.cells
    assert [(one.cause, one.cost_estimated) for one in cell.attempts] == [("cut-stream", True), ("passed", False)]
    assert (cell.status, cell.steps, cell.repairs) == ("pass", 2, 1)


def test_waiting_on_a_rate_limit_is_not_the_models_time(tmp_path, provider):
    def limited_once(request):
        return httpx.Response(429, headers={"retry-after": "22"}, json={}) if len(server.chats) == 1 else None

    server = provider("mistral", TASKS["ask"].solve, intercept=limited_once)
    _, made = run(tmp_path, 'Model("a", "mistral", ["fake"], time_scale=20 / 480)', "--tasks", "ask", env=server.env)
    assert made.cells[0].status == "pass"
    assert made.cells[0].seconds < 22 < (made.finished - made.started).total_seconds()


def test_a_stop_at_the_time_limit_is_a_miss_and_is_reproduced(tmp_path, provider):
    def words_for_a_minute():
        for _ in range(120):
            yield sse({"choices": [{"delta": {"content": "and on "}}]}).encode()
            time.sleep(0.5)

    def ramble_on_the_second(request):
        return streamed(words_for_a_minute()) if len(server.chats) == 2 else None

    server = provider("mistral", TASKS["ask"].solve, intercept=ramble_on_the_second)
    _, made = run(tmp_path, 'Model("a", "mistral", ["fake"], time_scale=15 / 480)', "--tasks", "ask", env=server.env)
    assert (made.cells[0].status, made.cells[0].reason) == ("fail", "Stopped at the time limit of 15 s.")
    replayed = conch_eval("repro", "a.ask.1", cwd=tmp_path)
    assert (replayed.returncode, len(server.chats)) == (0, 2)
    assert "replayed: fail. Stopped at the time limit" in replayed.stdout
    live = conch_eval("repro", "a.ask.1", "--live", cwd=tmp_path, env=server.env)
    assert (live.returncode, "live: pass" in live.stdout) == (1, True)


def test_keep_alives_until_the_time_limit_are_an_error_in_no_rate(tmp_path, provider):
    def keep_alives():
        for _ in range(120):
            yield b": keep-alive\n\n"
            time.sleep(0.5)

    server = provider("mistral", intercept=lambda request: request.method == "POST" and streamed(keep_alives()))
    _, made = run(tmp_path, 'Model("a", "mistral", ["fake"], time_scale=15 / 480)', "--tasks", "ask", env=server.env)
    assert (made.cells[0].status, made.cells[0].cause, made.cells[0].measured) == ("error", "silence", False)
