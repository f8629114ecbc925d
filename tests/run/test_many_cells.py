"""What a cell costs the controller does not grow with the number of cells."""

import asyncio
import contextlib

import httpx

from harness.gateway.model.forward import Clients
from harness.suite import workers
from tests.in_process import LOCKER, InProcessBackend, run_in_process
from tests.support import write_suite


def test_a_client_serves_one_request_at_a_time_and_is_kept_for_its_host():
    hosts_by_client = []

    def new_client():
        hosts = []
        hosts_by_client.append(hosts)
        return httpx.AsyncClient(
            transport=httpx.MockTransport(lambda r: hosts.append(r.url.host) or httpx.Response(200))
        )

    async def ask(clients, host):
        async with clients.stream("POST", f"http://{host}/", content=b"", headers={}, timeout=httpx.Timeout(1)):
            await asyncio.sleep(0)

    async def two_rounds():
        clients = Clients(new_client)
        for hosts in ("aab", "baa"):
            await asyncio.gather(*(ask(clients, host) for host in hosts))
        await clients.aclose()

    asyncio.run(two_rounds())
    assert hosts_by_client == [["a", "a"], ["a", "a"], ["b", "b"]]


def test_the_next_cell_starts_while_the_last_container_is_being_removed(tmp_path):
    journalled, started_by_removal = [], []

    class SlowToRemove(InProcessBackend):
        @contextlib.asynccontextmanager
        async def start(self, described):
            journalled.append(sum(path.read_text().count("\n") for path in tmp_path.glob("out/runs/*/journal.jsonl")))
            async with super().start(described) as container:
                yield container
                async with asyncio.timeout(30):
                    while self.started < 2:
                        await asyncio.sleep(0.01)
                started_by_removal.append(self.started)

    suite, backend = write_suite(tmp_path / "suite", tasks={"locker": LOCKER}), SlowToRemove()
    run = run_in_process(tmp_path / "out", backend=backend, suite=suite, models=("reference",), trials=2, jobs=1)
    assert [cell.status for cell in run.cells] == ["pass", "pass"]
    assert (started_by_removal, backend.most_at_once, journalled) == ([2, 2], 1, [0, 1])


def test_cells_that_start_together_share_a_few_workers(tmp_path, monkeypatch):
    monkeypatch.setattr(workers, "QUICK_SECONDS", 30)  # so that no call is slow, however busy the machine is
    note = f"import os, time; time.sleep(0.02); open(f'{tmp_path}/{{os.getpid()}}.worker', 'w').close()"
    task = LOCKER.replace("def script(random):", f"def script(random):\n    {note}")
    suite, backend = write_suite(tmp_path / "suite", tasks={"locker": task}), InProcessBackend()
    run = run_in_process(tmp_path / "out", backend=backend, suite=suite, models=("reference",), trials=30, jobs=30)
    assert {cell.status for cell in run.cells} == {"pass"}
    assert 1 < len(list(tmp_path.glob("*.worker"))) <= workers.QUICK_CALLS
