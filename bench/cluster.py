"""Times one unchanged agent on a Kubernetes cluster: in a bare pod, and as an agent row of ours."""

import tempfile
import time
import uuid
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from bench.comparison import ANSWER, Side, ours_over_bare
from bench.ours import guest_command
from bench.table import Measurement
from harness.backends import registry_images
from harness.errors import SetupError
from harness.sandbox.backend import ContainerSpec
from harness.sandbox.kubernetes.api import ApiError
from harness.sandbox.kubernetes.backend import KubernetesBackend
from harness.sandbox.kubernetes.manifest import CELL
from harness.sandbox.kubernetes.pod import AT_ONCE

POLL_SECONDS = 0.1  # as for a cell's pod


def against_a_bare_pod(registry: str, image: str, samples: int, repeats: int) -> Iterator[Measurement]:
    """Measure our side against a bare pod, on the cluster that `kubectl` would use."""
    name, flags = "On the cluster: ours ÷ a bare pod", ("--sandbox", "kubernetes", "--registry", registry)
    yield from ours_over_bare(name, BarePodSide(registry, image), image, samples, repeats, flags=flags)


class BarePodSide(Side):
    """Runs the agent as the only command of a pod with a cell's settings."""

    def __init__(self, registry: str, image: str) -> None:
        store = registry_images(registry)
        self._spec = ContainerSpec(store.find(image))
        self._backend = KubernetesBackend(None, None, store.locate, store.push_seal_image)

    def seconds(self, samples: int, jobs: int) -> float:
        """Time the pods, from the first one's creation to the last one's deletion."""
        run_id = f"bench-{uuid.uuid4()}"
        with tempfile.TemporaryDirectory() as folder, self._backend.owning(run_id, Path(folder, "lock")):
            began = time.perf_counter()
            with ThreadPoolExecutor(jobs) as pool:
                list(pool.map(self._run_sample, [f"{run_id}-{number}" for number in range(samples)]))
            return time.perf_counter() - began

    def _run_sample(self, name: str) -> None:
        api, manifest = self._backend.api, self._backend.seal.manifest(name, self._spec)
        command = guest_command("bare_model", "agent")
        manifest["spec"]["containers"][0]["command"] = [word.replace("$", "$$") for word in command]
        api.call("POST", api.pods, manifest)
        # The answer is taken as soon as it is printed. The pod's status would say that it has ended a second later.
        while True:
            phase = api.call("GET", f"{api.pods}/{name}").json()["status"]["phase"]
            try:
                output = api.call("GET", f"{api.pods}/{name}/log", query={"container": CELL}).text
            except ApiError as error:  # it has not started
                output = str(error)
            if ANSWER in output.splitlines():
                break
            if phase in ("Succeeded", "Failed"):
                raise SetupError(f"A bare pod gave no right answer, so its time means nothing:\n{output[-2000:]}")
            time.sleep(POLL_SECONDS)
        api.call("DELETE", f"{api.pods}/{name}", query=AT_ONCE)
