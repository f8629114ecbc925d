"""Finds the cluster that `kubectl` would use, or else the one that this program runs in."""

import asyncio
import os
import ssl
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

import kr8s.asyncio

from harness.certificates import ca_bundle
from harness.errors import SetupError
from harness.text import one_line

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")


@dataclass(frozen=True)
class Credentials:
    server: str
    origin: str  # the words for what chose it
    namespace: str
    tls: ssl.SSLContext
    tls_name: str | None
    proxy: str | None = field(repr=False)
    headers: dict[str, str] = field(repr=False)


def load_credentials() -> Credentials:
    """Read the kubeconfig, and run its login plugin if it has one. Raises `SetupError` if that gives no cluster."""
    named = os.environ.get("KUBECONFIG")
    if named and not any(Path(path).expanduser().exists() for path in named.split(os.pathsep) if path):
        raise SetupError(f"KUBECONFIG names {named!r}, which does not exist. Correct it, or unset it.")
    try:
        with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
            return runner.run(_load())
    except Exception as error:  # kr8s raises whatever a damaged file or a failed plugin leads to
        reason = one_line(f"{type(error).__name__}: {error}")
        if type(error).__module__.startswith("yaml"):  # its message quotes the line, which may hold a token
            reason = "the kubeconfig is not valid YAML"
        elif isinstance(error, TypeError | LookupError | AttributeError):
            reason = "the kubeconfig is empty, or lacks a cluster, a user or a context"
        raise SetupError(
            f"No Kubernetes cluster can be used ({reason}). Set KUBECONFIG or choose a context, "
            "and check that `kubectl get pods` works."
        ) from None


async def _load() -> Credentials:
    # Only its login is used. Its own session closes every open stream whenever one request is refused.
    # Not `kr8s.asyncio.api`, which calls the server with no deadline, and leaves the key files behind if that fails.
    auth = kr8s.asyncio.Api(bypass_factory=True, serviceaccount=str(SERVICE_ACCOUNT)).auth
    try:
        await auth.reauthenticate()
        tls = await auth.ssl_context()  # type: ignore[no-untyped-call]
    finally:
        # kr8s writes the keys that a kubeconfig holds to temporary files, and leaves them there.
        for name in filter(None, (auth.client_key_file, auth.client_cert_file, auth.server_ca_file)):
            path = Path(name)
            if path.parent == Path(tempfile.gettempdir()) and path.name not in str(auth.kubeconfig.raw):
                path.unlink(missing_ok=True)
    if not isinstance(tls, ssl.SSLContext):
        tls = ssl.create_default_context(cafile=ca_bundle())
    elif not auth.server_ca_file:
        tls.load_verify_locations(ca_bundle())

    if auth.active_context:
        origin, namespace = f"the context {auth.active_context!r}", auth.namespace
    else:
        origin, namespace = "this pod's service account", (SERVICE_ACCOUNT / "namespace").read_text().strip()
    headers = {"Authorization": f"Bearer {auth.token.strip()}"} if auth.token else {}
    return Credentials(auth.server.rstrip("/"), origin, namespace, tls, auth.tls_server_name, auth.proxy, headers)
