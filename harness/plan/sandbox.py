"""Carries a run's choice of back end, and the places of its pushed images, into its file and back out."""

from harness import backends
from harness.contract.results import Cluster, Run
from harness.images.store import ImageStore
from harness.sandbox.choice import SandboxChoice


def note_sandbox(run: Run, sandbox: SandboxChoice, store: ImageStore) -> None:
    """Write into a run where its cells run, and where each image that it has used so far can be pulled."""
    run.cluster = Cluster(namespace=sandbox.namespace, registry=sandbox.registry) if sandbox.is_kubernetes else None
    run.pushed_images = run.pushed_images | backends.pushed_images(store)
    run.pushed_image = run.pushed_images.get(run.image or "", run.pushed_image)
