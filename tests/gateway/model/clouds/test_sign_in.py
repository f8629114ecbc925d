"""Whole runs through a cloud: when credentials are searched for, how they are renewed, and where they never go."""

import asyncio
import sys
import threading
import time
from unittest import mock

import httpx
import pytest
from azure.core.credentials import AccessToken

from harness import Model
from harness.attempt.setup import live_setup
from harness.gateway.model.money import Budget
from harness.gateway.model.sign_in import MissingVariable
from harness.plan.resolver import ModelResolver
from harness.plan.settings import Settings
from harness.run.runner import planning
from harness.suite.load import load_suite
from tests.gateway.cell import relayed, run_cell, solve
from tests.gateway.model.clouds.rig import AWS, CLAUDE, KEY, TokenService, endpoint_of, google_variables, send
from tests.in_process import LOCKER, at_start, engine_lost, run_in_process, solve_locker
from tests.support import conch_eval, write_suite

ROWS = """
    Model("aws", "bedrock", ["eu.anthropic.claude-sonnet-5-5"]),
    Model("google", "vertex", ["gemini-3.8-flash"]),
    Model("microsoft", "azure", ["ours"], base_url="http://mock"),
"""
BODY = CLAUDE | {"model": "claude"}


@pytest.fixture
def searches():
    """Stands in for each library's chain, which finds nothing."""
    from azure.core.exceptions import ClientAuthenticationError
    from google.auth.exceptions import DefaultCredentialsError

    with (
        mock.patch("botocore.session.Session.get_credentials", return_value=None) as aws,
        mock.patch("google.auth.default", side_effect=DefaultCredentialsError("None found.")) as google,
        mock.patch("azure.identity.DefaultAzureCredential", side_effect=ClientAuthenticationError("None.")) as azure,
    ):
        yield {"aws": aws, "google": google, "microsoft": azure}


def run(tmp_path, rows, models, env=None, **settings):
    suite = tmp_path / "suite"
    if not suite.exists():
        write_suite(suite, rows, {"locker": LOCKER})
    return run_in_process(tmp_path / "out", suite=suite, models=models, env=env, **settings)


def resolved(tmp_path, rows, names, variables):
    resolver = ModelResolver(load_suite(write_suite(tmp_path / "suite", rows, {"locker": LOCKER})), variables)
    return resolver, asyncio.run(resolver.resolve(names))


@pytest.mark.parametrize("models", [(), ("all",), ("reference",), ("all", "AWS"), ("google",), ("microsoft",)])
def test_credentials_are_searched_for_only_for_a_row_that_is_named(tmp_path, searches, models):
    made = run(tmp_path, ROWS, models and (*models, "idle"))
    assert {name for name, chain in searches.items() if chain.called} == {*map(str.lower, models)} & searches.keys()
    for model in made.models:
        if not model.control:
            assert ("gave no credentials" if searches[model.name.lower()].called else "--models") in model.skipped


def test_a_resumed_run_does_not_search_for_a_row_that_it_skipped(tmp_path, searches):
    first = run(tmp_path, ROWS, ("all", "reference"), backend=at_start([1], engine_lost))
    assert not run(tmp_path, ROWS, (), resume=first.id).partial
    assert not any(chain.called for chain in searches.values())


@pytest.mark.parametrize(
    ("cloud", "module"), [("bedrock", "botocore"), ("vertex", "google.auth"), ("azure", "azure.identity")]
)
def test_a_missing_library_is_named_with_its_extra(cloud, module, searches):
    with mock.patch.dict(sys.modules, {module: None}), pytest.raises(MissingVariable, match=rf"conch-evals\[{cloud}\]"):
        endpoint_of(Model("m", cloud, ["m"], base_url="http://mock"), {}, named=True)


@pytest.mark.parametrize("engine", ["bedrock", "vertex", "anthropic@vertex", "azure", "compatible@azure"])
def test_conch_solves_a_task_on_a_control_that_speaks_the_clouds_route(tmp_path, engine, searches):
    _, [model] = resolved(tmp_path, "", [f"reference@{engine}"], {})
    with relayed():
        outcome, _ = asyncio.run(run_cell(model.row.provider, model.upstream(solve), Budget(1), tmp_path / "log"))
    assert (outcome.cause, model.info.provider) == ("passed", engine)


def test_a_run_through_a_cloud_has_its_name_and_its_prices(tmp_path, provider):
    cloud = provider("compatible", solve_locker, cloud="azure")
    variables = {"AZURE_OPENAI_ENDPOINT": cloud.root, "AZURE_OPENAI_API_KEY": KEY}
    made = run(tmp_path, "", ("compatible@azure:gpt-4.1",), variables)
    assert (made.cells[0].status, made.models[0].provider) == ("pass", "compatible@azure")
    assert made.cells[0].cost_usd


def test_nothing_stored_holds_a_token_or_a_signature_that_the_cloud_quoted(provider):
    def quote(request):
        return httpx.Response(403, json={"message": str(request.headers.raw)})

    cloud = provider("anthropic", intercept=quote)
    endpoint = endpoint_of(Model("m", "bedrock", ["claude"], base_url=cloud.root), AWS)
    stored = repr(asyncio.run(send(endpoint, "/v1/messages", BODY)))
    assert "Signature=[key removed]" in stored
    signature = cloud.requests[0].headers["authorization"].rpartition("=")[2]
    assert not [secret for secret in (signature, *list(AWS.values())[:3]) if secret in stored]


def test_not_even_inject_key_puts_a_clouds_key_in_a_cell(tmp_path):
    _, [model] = resolved(tmp_path, ROWS, ["microsoft"], {"AZURE_OPENAI_API_KEY": KEY})
    assert model.forwarder
    assert not live_setup(None, "image", {"tested": model}, None, inject_key=True).real_key


@pytest.mark.parametrize(("name", "is_key"), [("aws", True), ("reference", False), ("reference@bedrock", False)])
def test_a_clouds_variables_are_keys_only_in_a_run_that_uses_it(tmp_path, name, is_key):
    resolver, _ = resolved(tmp_path, ROWS, [name], AWS | {"COPY": AWS["AWS_SECRET_ACCESS_KEY"]})
    for variable in ("AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "COPY"):
        assert bool(resolver.apps.value(variable)) != is_key
    assert resolver.apps.value("AWS_REGION")


def test_the_old_version_searches_for_no_more_than_todays(tmp_path, searches):
    made = run(tmp_path, ROWS, ("all", "idle"), against=str(write_suite(tmp_path / "old", ROWS, {"locker": LOCKER})))
    assert not made.against.edits and not any(chain.called for chain in searches.values())


def test_the_judges_sign_in_is_a_key_in_the_old_version_too(tmp_path):
    judged = {"locker": LOCKER.replace("solve=solve", 'solve=solve, rubrics=["It is kind."]')}
    today, old = (write_suite(tmp_path / name, ROWS, judged) for name in ("today", "old"))
    asked = Settings(suite=today, against=str(old), models=("idle",), judge="aws", out=tmp_path / "out")
    with planning(asked, AWS) as ready:
        assert not ready.old.resolver.apps.value("AWS_SECRET_ACCESS_KEY")


def vertex(provider, tmp_path, intercept):
    cloud = provider("anthropic", cloud="vertex", intercept=intercept)
    return cloud, endpoint_of(Model("m", "vertex", ["claude"], base_url=cloud.root), google_variables(tmp_path, cloud))


@pytest.mark.parametrize(("seconds", "needed"), [(3600, 1), (1, 3)])
def test_a_token_is_kept_until_it_is_about_to_expire(provider, tmp_path, seconds, needed):
    tokens = TokenService(seconds)
    cloud, endpoint = vertex(provider, tmp_path, tokens)
    assert [asyncio.run(send(endpoint, "/v1/messages", BODY)).status for _ in range(3)] == [200] * 3
    assert len(tokens.given) == needed
    assert cloud.requests[-1].headers["authorization"] == f"Bearer {tokens.given[-1]}"


def test_cells_share_one_renewal_of_a_rejected_token_and_the_loop_goes_on_meanwhile(provider, tmp_path):
    tokens, loop_ran = TokenService(), threading.Event()

    def intercept(request):
        if request.url.path == "/token":
            assert loop_ran.wait(10)
        elif request.headers["authorization"].endswith(tokens.given[0]):
            return httpx.Response(401, json={"error": {"message": "ACCESS_TOKEN_EXPIRED"}})
        return tokens(request)

    async def five_cells():
        asyncio.get_running_loop().call_later(0.05, loop_ran.set)
        return await asyncio.gather(*(send(endpoint, "/v1/messages", BODY) for _ in range(5)))

    _, endpoint = vertex(provider, tmp_path, intercept)
    assert [received.status for received in asyncio.run(five_cells())] == [200] * 5
    assert len(tokens.given) == 2


def test_a_renewed_token_is_removed_from_a_reply_and_one_that_cannot_be_renewed_is_no_bad_key(provider, tmp_path):
    def intercept(request):
        return tokens(request) or httpx.Response(403, json={"message": request.headers["authorization"]})

    tokens = TokenService(seconds=1)
    _, endpoint = vertex(provider, tmp_path, intercept)
    for _ in range(2):
        received = asyncio.run(send(endpoint, "/v1/messages", BODY))
        assert "Bearer [key removed]" in received.last.body
        assert "ya29" not in repr(received)
    tokens.refuses = True
    last = asyncio.run(send(endpoint, "/v1/messages", BODY)).last
    assert (last.cause, last.cost_usd) == ("signed-out", 0)
    assert "sign in again" in last.reason


def test_aws_keys_that_another_program_renewed_in_the_profile_are_picked_up(provider, tmp_path):
    def save(key_id):
        (tmp_path / "keys").write_text(f"[evals]\naws_access_key_id={key_id}\naws_secret_access_key={KEY}\n")

    def intercept(request):
        if "AKIAOLD" in request.headers["authorization"]:
            return httpx.Response(403, json={"message": "The security token included in the request is expired"})
        return None

    save("AKIAOLD")
    (tmp_path / "config").write_text("[profile evals]\nregion=ap-south-1\n")
    files = {"AWS_SHARED_CREDENTIALS_FILE": str(tmp_path / "keys"), "AWS_CONFIG_FILE": str(tmp_path / "config")}
    row = Model("m", "bedrock", ["claude"], base_url=provider("anthropic", cloud="bedrock", intercept=intercept).root)
    endpoint = endpoint_of(row, files | {"AWS_PROFILE": "evals"}, named=True)
    assert endpoint.identity == "the AWS profile evals (shared-credentials-file), in ap-south-1"
    assert asyncio.run(send(endpoint, "/v1/messages", BODY)).last.cause == "signed-out"
    save("AKIANEW")
    assert asyncio.run(send(endpoint, "/v1/messages", BODY)).status == 200


def test_an_entra_token_is_renewed_before_it_expires(provider):
    cloud, now = provider("compatible", cloud="azure"), int(time.time())
    principal = {"AZURE_TENANT_ID": "tenant", "AZURE_CLIENT_ID": "app", "AZURE_CLIENT_SECRET": KEY}
    with mock.patch("azure.identity.ClientSecretCredential", autospec=True) as library:
        library.return_value.get_token.side_effect = [AccessToken("old", now + 60), AccessToken("new", now + 3600)]
        endpoint = endpoint_of(Model("m", "compatible", ["ours"], cloud="azure", base_url=cloud.root), principal)
        for _ in range(3):
            assert asyncio.run(send(endpoint, "/chat/completions", BODY)).status == 200
    assert [request.headers["authorization"] for request in cloud.requests] == ["Bearer old", *["Bearer new"] * 2]
    assert library.call_args.args == ("tenant", "app", KEY)


def test_a_token_service_that_does_not_answer_is_an_outage_and_is_asked_again(provider):
    from azure.core.exceptions import ClientAuthenticationError, ServiceRequestError

    unreachable = ClientAuthenticationError("Authentication failed.")
    unreachable.__cause__ = ServiceRequestError("No route.")
    row = Model("m", "compatible", ["ours"], cloud="azure", base_url=provider("compatible", cloud="azure").root)
    principal = {"AZURE_TENANT_ID": "tenant", "AZURE_CLIENT_ID": "app", "AZURE_CLIENT_SECRET": KEY}
    with (
        mock.patch("azure.identity.ClientSecretCredential", autospec=True) as library,
        mock.patch("harness.gateway.model.forward.FIRST_WAIT", 0),
    ):
        library.return_value.get_token.side_effect = [unreachable, AccessToken("new", int(time.time()) + 3600)]
        received = asyncio.run(send(endpoint_of(row, principal), "/chat/completions", BODY))
    assert [exchange.cause for exchange in received.exchanges] == ["outage", None]


@pytest.mark.slow
def test_doctor_says_which_identity_and_region_each_row_would_use(tmp_path, provider):
    server = provider("gemini", intercept=TokenService())
    suite = write_suite(tmp_path / "suite", ROWS, {"locker": LOCKER})
    said = conch_eval("doctor", "--suite", suite, cwd=tmp_path, env=AWS | google_variables(tmp_path, server)).said
    assert "the AWS access key that ends in 1234, in eu-west-1" in said
    assert "google.json, in us-east5, for the project shop" in said
    assert "Add --models microsoft" in said


def test_a_row_says_what_a_cloud_cannot_serve():
    with pytest.raises(ValueError, match="both Claude and Gemini"):
        Model("m", "vertex", ["claude-sonnet-5-5", "gemini-3.8-flash"])
    with pytest.raises(ValueError, match="cannot reach codex through 'bedrock'"):
        Model("m", "codex", ["m"], cloud="bedrock")
