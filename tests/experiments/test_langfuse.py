"""The real SDK against a server on loopback that answers as Langfuse's API is documented to."""

import gzip
import json

import httpx
import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from harness import Say, Script
from harness.contract.events import Event
from harness.contract.spec import Spec
from harness.store.layout import SPEC, Output
from tests.experiments.play import RESULT, emission_run, items_of
from tests.runs import store_events
from tests.support import conch_eval

TIMES = {"createdAt": "2026-01-01T00:00:00Z", "updatedAt": "2026-01-01T00:00:00Z"}


def managed(name, kind="substantive", status="ACTIVE"):
    fields = {"input": {"query": f"Why zq-{name}?", "results": [RESULT]}, "expectedOutput": kind, "metadata": None}
    return (
        {"id": name, "status": status, "datasetId": "d", "datasetName": "ours", "mediaReferences": []} | fields | TIMES
    )


@pytest.fixture
def langfuse(provider):
    def start(pages=(), refuse=None):
        def answer(request):
            path = request.url.path.removeprefix("/api/public/")
            if refuse and path.startswith(refuse):
                return httpx.Response(400, json={"message": "cannot take zq-echo"})
            if path == "dataset-items":
                page = int(request.url.params["page"])
                meta = {"page": page, "limit": 50, "totalItems": sum(map(len, pages)), "totalPages": len(pages)}
                return httpx.Response(200, json={"data": pages[page - 1], "meta": meta})
            project = {"id": "p", "name": "p", "metadata": {}, "organization": {"id": "o", "name": "o"}}
            replies = {
                "v2/datasets/ours": {"id": "d", "name": "ours", "projectId": "p", "metadata": None} | TIMES,
                "projects": {"data": [project]},
                "scores": {"message": "Accepted"},
                "otel/v1/traces": {},
            }
            return httpx.Response(202 if path == "scores" else 200, json=replies[path])

        server = provider("anthropic", intercept=answer)
        keys = {"LANGFUSE_PUBLIC_KEY": f"pk-{server.url[-5:]}", "LANGFUSE_SECRET_KEY": server.key}
        server.env = keys | {"LANGFUSE_BASE_URL": server.url}
        return server

    return start


def bodies(server, path):
    sent = [request for request in server.requests if request.url.path.endswith(path)]
    return [gzip.decompress(one.content) if "content-encoding" in one.headers else one.content for one in sent]


def stored_run(folder):
    """Two trials each of a synthetic item, one from `_local/` and one from Langfuse."""
    run = emission_run({"a": "PF PP PP"})
    for task, source in zip(run.tasks, ["synthetic", "local", "langfuse"], strict=True):
        task.source = source
        for cell in (cell for cell in run.cells if cell.task == task.id):
            cell.private = source != "synthetic"
            output = Output(folder / ("_local" if cell.private else ".evals"))
            files = store_events(output, run, cell, [Event(kind="reply", text=f"zq-answer-{source}")])
            script = Script(turns=[Say(text=f"zq-query-{source}")], expected={"kind": "substantive"})
            (files / SPEC).write_text(Spec(script=script, models={}, max_steps=1, max_seconds=1).model_dump_json())
    Output(folder / ".evals").save(run)
    return run


def test_items_come_from_every_page_and_are_private(langfuse, said):
    pages = [[managed("b"), managed("bad", "zq-kind")], [managed("old", status="ARCHIVED"), managed("a")]]
    suite = items_of("related-questions", environment=langfuse(pages).env, synthetic=False, dataset="ours")
    assert [(task.id, task.private, task.summary) for task in suite.tasks.values()] == [
        ("a", True, ""),
        ("b", True, ""),
    ]
    assert suite.task("b").script_for(0, 1).turns[0].text == "Why zq-b?"
    assert "item bad" in said[0] and "zq-" not in str(said)


def test_without_keys_everything_runs_locally(tmp_path):
    flags = ["--models", "idle", "--langfuse", "--langfuse-dataset", "ours", "--dry-run"]
    said = conch_eval("experiment", "source-cards", *flags, cwd=tmp_path).said
    assert all(words in said for words in ("nothing will be uploaded", "ours is left out", "would run: 16."))


def test_each_generation_is_one_item_with_its_scores_and_none_is_from_local(langfuse, tmp_path):
    server = langfuse()
    stored_run(tmp_path)
    done = conch_eval(
        "export", "langfuse", cwd=tmp_path, env=server.env | {"LANGFUSE_TRACING_ENVIRONMENT": "production"}
    )
    assert done.returncode == 0 and "zq-" not in done.said
    traces = bodies(server, "/traces")
    spans = [
        {attribute.key: attribute.value.string_value for attribute in span.attributes}
        for body in traces
        for resource in ExportTraceServiceRequest.FromString(body).resource_spans
        for scope in resource.scope_spans
        for span in scope.spans
    ]
    assert {span["langfuse.environment"] for span in spans} == {"sdk-experiment"}
    assert len({span["langfuse.experiment.item.id"] for span in spans}) == 4
    sent = b"".join(traces)
    assert b"zq-answer-synthetic" in sent and b"zq-answer-langfuse" in sent and b"-local" not in sent
    scores = [score for body in bodies(server, "/scores") for score in json.loads(body)]
    assert sorted(score["value"] for score in scores if score["name"] == "emissionRate") == [0, 1, 1, 1]
    assert len({score["traceId"] for score in scores}) == 4
    assert {score["environment"] for score in scores} == {"sdk-experiment"}


@pytest.mark.parametrize(
    ("refuse", "setting"),
    [("projects", {}), ("otel", {}), ("scores", {}), (None, {"LANGFUSE_TRACING_ENABLED": "false"})],
)
def test_a_failed_upload_is_said_without_its_reply_and_loses_nothing(langfuse, tmp_path, refuse, setting):
    server, run = langfuse(refuse=refuse), stored_run(tmp_path)
    done = conch_eval("export", "langfuse", cwd=tmp_path, env=server.env | setting)
    assert done.returncode == 3 and done.said.startswith("Langfuse")
    assert "zq-" not in done.said and server.key not in done.said
    assert Output(tmp_path / ".evals").load() == run


def test_a_damaged_cell_is_named_and_the_others_are_uploaded(langfuse, tmp_path):
    server, run = langfuse(), stored_run(tmp_path)
    (Output(tmp_path / ".evals").cell_folder(run.id, run.cells[0]) / SPEC).write_text("{")
    ended = conch_eval("export", "langfuse", cwd=tmp_path, env=server.env)
    assert f"Passed over {run.cells[0].id}: " in ended.stderr and ended.stdout.endswith(": 3\n")
