"""A row's headers, settings and `allow_fields`, and a provider's odd account or usage, through a whole run."""

import json
import re

import httpx
import pytest

from harness.attempt.setup import agent_variables
from harness.contract.spec import CellModel
from harness.gateway.model.control import Control
from tests import in_process
from tests.gateway.wire import STOP, words
from tests.in_process import LOCKER, InProcessBackend, Listener, run_in_process, solve_locker
from tests.support import conch_eval, sse, streamed, write_suite

TOKEN = "team-token-51c9"
HEADER_ROW = 'Model("a", "deepseek", ["fake"], headers={"X-Team": "Token ${TEAM_TOKEN}"}, price=Price(1, 1))'


def run(tmp_path, rows, env, **options):
    suite = write_suite(tmp_path / "suite", rows, {"locker": LOCKER})
    return run_in_process(tmp_path / "out", suite=suite, models=("all",), env=env, **options)


@pytest.fixture
def serve(provider):
    """Starts a server at DeepSeek's variables. It sends no reasoning, which the in-process driver would drop."""

    def start(*arguments, **options):
        server = provider("compatible", *arguments, **options)
        server.env = {"DEEPSEEK_BASE_URL": server.url, "DEEPSEEK_API_KEY": server.key}
        return server

    return start


def refuse(status, **error):
    return lambda request: httpx.Response(status, json={"error": error})


@pytest.mark.parametrize("echo", ["in an answer", "in an error"])
def test_a_header_is_added_on_the_host_and_is_in_no_cell_or_file(tmp_path, serve, echo):
    intercept = refuse(401, message=f"Who is {TOKEN}?") if echo == "in an error" else None
    server = serve(lambda chat: f"{solve_locker(chat)} Thanks, {TOKEN}", intercept=intercept)
    containers, listener = [], Listener()
    backend = InProcessBackend(containers.append)
    made = run(tmp_path, HEADER_ROW, server.env | {"TEAM_TOKEN": TOKEN}, backend=backend, progress=listener)

    assert made.cells[0].cause == ("bad-key" if intercept else "passed")
    assert {request.headers["x-team"] for request in server.requests} == {f"Token {TOKEN}"}
    in_the_cell = repr([vars(container) for container in containers])
    stored = "".join(path.read_text() for path in (tmp_path / "out").rglob("*") if path.is_file())
    assert "[key removed]" in stored
    assert TOKEN not in in_the_cell + stored + " ".join(listener.said)
    assert "X-Team" not in in_the_cell + stored


def test_rows_that_differ_only_in_a_header_each_get_their_own_list(tmp_path, serve):
    def list_by_team(request):
        return httpx.Response(200, json={"data": [{"id": request.headers["x-team"]}]})

    server = serve(solve_locker, intercept=lambda one: one.method == "GET" and list_by_team(one))
    rows = ", ".join(
        f'Model("{team}", "deepseek", ["red", "blue"], headers={{"X-Team": "{team}"}})' for team in ("red", "blue")
    )
    assert [model.model_id for model in run(tmp_path, rows, server.env).models] == ["red", "blue"]


def test_a_column_that_cannot_be_sent_is_skipped_and_the_plan_says_why(tmp_path, serve):
    server = serve(solve_locker)
    rows = f'{HEADER_ROW}, Model("b", "deepseek", ["fake"], effort="none"), '
    rows += 'Model("c", "deepseek", ["fake"], effort="high")'
    cells = run(tmp_path, rows, server.env).cells
    assert [cell.status for cell in cells] == ["skipped", "skipped", "pass"]
    assert cells[0].reason == "TEAM_TOKEN is not set, and the header X-Team needs it."
    assert "deepseek does not take the effort 'none'; choose from minimal, low" in cells[1].reason

    plan = conch_eval("run", "--suite", tmp_path / "suite", "--dry-run", cwd=tmp_path, env=server.env).stdout
    for cell in cells[:2]:
        assert f"{cell.model}: 1 skipped. {cell.reason}" in plan


def test_allow_fields_reaches_the_gateway_for_its_own_row_alone(tmp_path, serve, monkeypatch):
    monkeypatch.setitem(in_process.READ_FILE, "colour", "red")
    server = serve(solve_locker)
    rows = 'Model("a", "deepseek", ["fake"]), Model("b", "deepseek", ["fake"], allow_fields=["tools.colour"])'
    plain, allowed = run(tmp_path, rows, server.env).cells
    assert (plain.status, "allow_fields=['tools.colour']" in plain.reason, allowed.status) == ("error", True, "pass")
    assert [json.loads(request.content)["tools"][0]["colour"] for request in server.chats] == ["red", "red"]


def test_replies_with_no_usage_are_warned_of_and_their_marked_estimate_holds_the_cap(tmp_path, serve):
    def without_usage(request):
        if request.method == "POST":
            return streamed(Control("compatible", solve_locker)(request).text.replace('"usage"', '"other"'))
        return None

    server, listener = serve(intercept=without_usage), Listener()
    row = 'Model("a", "deepseek", ["fake"], price=Price(2000, 2000))'
    made = run(tmp_path, row, server.env, trials=20, jobs=1, max_usd=2, progress=listener)
    assert len([line for line in listener.said if "did not report its usage" in line]) == 1
    assert (made.cells[0].status, made.cells[0].cost_estimated, made.cells[-1].cause) == ("pass", True, "budget-spent")
    attempts = [attempt for cell in made.cells for attempt in cell.attempts]
    assert all(attempt.cost_estimated for attempt in attempts if attempt.spent_usd)
    assert 1 < sum(attempt.spent_usd for attempt in attempts) < 2.5  # a request costs under $0.50


def test_an_account_fault_stops_its_model_and_scores_nothing(tmp_path, serve):
    on_hold = refuse(400, message="Your organization must be verified to stream this model.", param="stream")
    server = serve(intercept=lambda request: request.method == "POST" and on_hold(request))
    made = run(tmp_path, 'Model("a", "deepseek", ["fake"])', server.env, trials=5, jobs=1)
    assert [cell.cause for cell in made.cells] == ["account-fault"] + ["model-stopped"] * 4
    assert ("must be verified" in made.cells[0].reason, len(server.chats)) == (True, 2)


def test_doctor_explains_a_lists_error_as_a_run_would(tmp_path, provider):
    def wants_workspace(request):
        if request.headers.get("anthropic-workspace-id") != "wrkspc_1":
            return refuse(400, message="The anthropic-workspace-id header is required.")(request)
        return None

    env = provider("anthropic", intercept=wants_workspace).env
    env |= provider("mistral", intercept=refuse(401, message="Expired.")).env
    env |= provider("deepseek", intercept=refuse(400, message="Say where.")).env
    rows = ", ".join(f'Model("{name}", "{name}", ["fake"])' for name in ("anthropic", "mistral", "deepseek"))
    suite = write_suite(tmp_path / "suite", rows, {"locker": LOCKER})

    said = conch_eval("doctor", "--suite", suite, cwd=tmp_path, env=env).stdout
    assert re.search(r"anthropic +error: .*set ANTHROPIC_WORKSPACE_ID", said)
    assert re.search(r"mistral +error: .*check MISTRAL_API_KEY. HTTP 401: Expired", said)
    assert re.search(r"deepseek +unconfirmed: fake.*HTTP 400: Say where", said)
    said = conch_eval("doctor", "--suite", suite, cwd=tmp_path, env=env | {"ANTHROPIC_WORKSPACE_ID": "wrkspc_1"}).stdout
    assert re.search(r"anthropic +ready: fake", said)


@pytest.mark.parametrize(
    ("name", "variable", "path"),
    [
        ("gemini", "GEMINI_API_BASE", "/v1beta"),
        ("openrouter", "OPENROUTER_API_BASE", "/v1"),
        ("mistral", "MISTRAL_AZURE_API_BASE", "/v1"),
    ],
)
def test_an_agent_is_given_the_variables_that_litellm_reads(name, variable, path):
    variables = agent_variables(CellModel(provider=name, model="m", context=1, sees=True), "stand-in")
    assert re.fullmatch(rf"http://127.0.0.1:\d+{path}", variables[variable])


@pytest.mark.parametrize(("price", "estimated"), [("None", True), ("Price(1, 1)", False)])
def test_a_list_price_is_only_an_estimate_of_what_a_gateway_charges(tmp_path, serve, price, estimated):
    usage = {"choices": STOP["choices"], "usage": {"prompt_tokens": 60, "completion_tokens": 2}}
    reply = sse(words("No."), usage)
    server = serve(models=["deepseek-chat"], intercept=lambda request: request.method == "POST" and streamed(reply))
    row = f'Model("a", "deepseek", ["deepseek-chat"], base_url={server.url!r}, key_variable="OURS", price={price})'
    [cell] = run(tmp_path, row, {"OURS": server.key}).cells
    assert (cell.tokens.output, cell.cost_usd > 0, cell.cost_estimated) == (2, True, estimated)
