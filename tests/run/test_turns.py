"""Cells that use one remote server take turns."""

import asyncio
import json
import time

import pytest

from harness.errors import UsageError
from harness.run.schedule import Turns
from harness.suite.apps.remote_servers import RemoteServer
from tests.in_process import InProcessBackend, run_in_process
from tests.support import write_suite


def overlaps(tmp_path, provider, apps_by_task, shard=None, **entry):
    """Returns the cells, and for each the servers of all that were running when its model was asked."""
    suite = write_suite(tmp_path / "suite", tasks={"_none": ""})
    urls = {"a": "/a", "same-as-a": "/a/?key=2", "b": "/b"}  # which the in-process driver never calls
    servers = {name: {"url": f"http://127.0.0.1:9{path}", **entry} for name, path in urls.items()}
    (suite / "mcp.json").write_text(json.dumps({"mcpServers": servers}))
    cases = [
        {"id": f"t{number}", "apps": apps, "prompt": "Go.", "expect": [{"contains": "done"}]}
        for number, apps in enumerate(apps_by_task)
    ]
    (suite / "tasks/a.yaml").write_text(json.dumps({"cases": cases}))
    backend, seen = InProcessBackend(), []

    def solve(chat):
        time.sleep(0.1)
        running = [one for one in list(backend.running) if hasattr(one, "spec") and not one.stopped]
        seen.append([list(one.spec.apps) for one in running])
        return "done"

    env = provider("deepseek", solve).env
    flags = {"models": ["deepseek:fake"], "jobs": 3, "shard": shard}
    run = run_in_process(tmp_path / "out", env=env, suite=suite, backend=backend, **flags)
    assert {cell.status for cell in run.cells} == {"pass"}
    return seen


def test_no_server_has_two_cells_at_once_in_whatever_order_they_name_it(tmp_path, provider):
    seen = overlaps(tmp_path, provider, [[], *[["a", "b"], ["b", "a"], ["same-as-a"], ["b"]] * 2, [], []])
    for running in seen:
        servers = [name[-1] for apps in running for name in apps]
        assert len(servers) == len(set(servers))
    assert any([] in running and any(running) for running in seen)  # those that wait keep no other from starting


@pytest.mark.parametrize("parallel", [False, True])
def test_an_entry_may_say_that_they_need_not(tmp_path, provider, parallel):
    seen = overlaps(tmp_path, provider, [["a"]] * 5, parallel=parallel)
    assert (max(map(len, seen)) > 1) == parallel


def test_runs_that_overlap_take_turns_too():
    steps = []

    async def one_run(name):
        async with Turns().of([RemoteServer("http://127.0.0.1:9/a", {}, False)], lambda: None):
            steps.append(name)
            await asyncio.sleep(0.05)
            steps.append(name)

    async def both():
        await asyncio.gather(one_run("a"), one_run("b"))

    asyncio.run(both())
    assert steps == ["a", "a", "b", "b"]


def test_shards_need_a_server_that_is_parallel(tmp_path, provider):
    with pytest.raises(UsageError, match="Shards cannot take turns at the remote server 'a'"):
        overlaps(tmp_path / "1", provider, [["a"]], shard=(1, 2))
    assert overlaps(tmp_path / "2", provider, [["a"]], shard=(1, 2), parallel=True)
