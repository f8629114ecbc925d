"""Talks to the API server that `kubectl` would use, or else to that of the cluster which this program runs in.

Every call has a deadline, and outlasts a restart of the server.
"""

import asyncio
import os
import ssl
import tempfile
import threading
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import httpx
import kr8s.asyncio
from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import InvalidStatus, WebSocketException
from websockets.typing import Subprotocol

from harness.certificates import ca_bundle
from harness.errors import SetupError
from harness.text import one_line

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
Json = dict[str, Any]

CALL_SECONDS = 30
OUTAGE_SECONDS = 90.0  # for which a call is tried again while the server is down or busy
_CHANNEL_PROTOCOLS = [Subprotocol("v5.channel.k8s.io"), Subprotocol("v4.channel.k8s.io")]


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


class ApiError(Exception):
    """Reports a call that failed. `status` is the HTTP status of a refusal, and `None` if there was no answer."""

    def __init__(self, status: int | None, reason: str) -> None:
        super().__init__(one_line(reason, 600).rstrip("."))
        self.status = status


class Api:
    def __init__(self, namespace: str | None) -> None:
        self._logging_in = threading.Lock()
        self._log_in()
        self.namespace = namespace or self.credentials.namespace
        self.pods = f"/api/v1/namespaces/{self.namespace}/pods"

    def call(
        self,
        method: str,
        path: str,
        body: Json | None = None,
        query: Mapping[str, str] | None = None,
        *,
        patient: bool = True,
    ) -> httpx.Response:
        """Make one call, and if `patient` try it again through an outage. Raises `ApiError`."""
        deadline = time.monotonic() + (OUTAGE_SECONDS if patient else 0)
        pause = 0.2
        while True:
            try:
                return self._call_once(method, path, body, query)
            except ApiError as error:
                if error.status is not None or time.monotonic() >= deadline:
                    raise
            time.sleep(pause)
            pause = min(2 * pause, 5)

    async def open_exec(self, pod: str, container: str, command: Sequence[str]) -> ClientConnection:
        """Start a command in a container, and return its stream. Raises `ApiError`.

        The command is in the URL, which the cluster's audit log keeps, so it must hold no secret.
        """
        query = {"container": container, "command": command, "stdin": "true", "stdout": "true", "stderr": "true"}
        path = f"{self.pods}/{pod}/exec?{urlencode(query, doseq=True)}"
        try:
            return await self._open_stream(path)
        except ApiError as error:
            if error.status != 401:
                raise
        await asyncio.to_thread(self._log_in_again)
        return await self._open_stream(path)

    async def _open_stream(self, path: str) -> ClientConnection:
        credentials = self.credentials
        tls: Json = {}
        if credentials.server.startswith("https:"):
            tls = {"ssl": credentials.tls, "server_hostname": credentials.tls_name or self._client.base_url.host}
        try:
            return await connect(
                credentials.server.replace("http", "ws", 1) + path,
                subprotocols=_CHANNEL_PROTOCOLS,
                additional_headers=credentials.headers,
                proxy=credentials.proxy or (None if self._is_local else True),
                compression=None,
                open_timeout=CALL_SECONDS,
                # Pings keep a load balancer from closing a quiet stream. A slow reader is late to see the answer.
                ping_timeout=None,
                **tls,
            )
        except InvalidStatus as error:
            response = httpx.Response(error.response.status_code, content=bytes(error.response.body))
            raise ApiError(response.status_code, _message(response)) from None
        except (WebSocketException, OSError, EOFError) as error:
            raise ApiError(None, str(error) or type(error).__name__) from None

    def _call_once(self, method: str, path: str, body: Json | None, query: Mapping[str, str] | None) -> httpx.Response:
        def send() -> httpx.Response:
            name = self.credentials.tls_name
            extensions = {"sni_hostname": name} if name else {}
            return self._client.request(method, path, json=body, params=query, extensions=extensions)

        try:
            response = send()
            if response.status_code == 401:  # a token has expired
                self._log_in_again()
                response = send()
        except httpx.HTTPError as error:
            raise ApiError(None, str(error) or type(error).__name__) from None
        if response.status_code == 429 or response.is_server_error:
            raise ApiError(None, _message(response))
        if not response.is_success:
            raise ApiError(response.status_code, _message(response))
        return response

    def _log_in(self) -> None:
        with self._logging_in:
            self.credentials = credentials = load_credentials()
            try:
                url = httpx.URL(credentials.server)
            except httpx.InvalidURL as error:
                raise SetupError(f"The server of {credentials.origin} is not a URL: {error}. Correct it.") from None
            self._is_local = url.host in ("localhost", "127.0.0.1", "::1")  # as for kubectl, no proxy leads there
            self._client = httpx.Client(
                base_url=url,
                headers=credentials.headers,
                verify=credentials.tls,
                proxy=credentials.proxy,
                trust_env=not self._is_local,
                timeout=CALL_SECONDS,
            )

    def _log_in_again(self) -> None:
        try:
            self._log_in()
        except SetupError as error:
            raise ApiError(401, str(error)) from None


def _message(response: httpx.Response) -> str:
    try:
        return str(response.json()["message"])
    except (ValueError, LookupError, TypeError):
        return f"HTTP {response.status_code} {response.text[:200]}".strip()
