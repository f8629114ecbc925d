"""Probes a viewer that the audit starts on an empty folder."""

from concurrent.futures import ThreadPoolExecutor

import httpx

from harness.audit.host import HostProbe, Trial
from harness.report.viewer.server import Viewer
from harness.store.layout import Output


def _gets_a_page(trial: Trial, *, token: bool = True, host: str = "localhost") -> bool:
    with Viewer(Output(trial.folder)) as viewer, ThreadPoolExecutor() as threads:
        viewer.timeout = 10
        threads.submit(viewer.handle_request)
        url = viewer.url if token else httpx.URL(viewer.url).join("/")
        return httpx.get(url, headers={"Host": host}, trust_env=False, timeout=60).is_success


PROBES = (
    HostProbe(
        "viewer-token",
        "The viewer shows other users nothing",
        lambda trial: _gets_a_page(trial, token=trial.granted),
        "with its token",
    ),
    HostProbe(
        "viewer-host",
        "The viewer shows a web page nothing",
        lambda trial: _gets_a_page(trial, host="localhost" if trial.granted else "rebound.invalid"),
        "by the loopback's own name",
    ),
)
