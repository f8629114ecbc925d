"""Asks the providers which id each model has today, or finds out why it cannot be run."""

import asyncio
import logging
import os
import ssl
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import httpx

from harness.certificates import ca_bundle
from harness.contract.outcomes import Outcome
from harness.contract.results import ModelInfo
from harness.contract.roles import ROLES, Role, RoleInfo
from harness.contract.spec import CellModel
from harness.errors import UsageError
from harness.gateway.hosts.destinations import destinations_of
from harness.gateway.model.catalogue import NoCatalogue, listed_models, ollama_context
from harness.gateway.model.clouds import CLOUDS, OIDC_VARIABLES
from harness.gateway.model.control import Control, idle
from harness.gateway.model.faults import SignInFailed
from harness.gateway.model.forward import Clients, Forwarder
from harness.gateway.model.grants import Upstream
from harness.gateway.model.money import NO_PRICE_ADVICE, Tariff
from harness.gateway.model.providers import PROVIDERS, Provider
from harness.gateway.model.reuse import Unreachable
from harness.gateway.model.sign_in import (
    Endpoint,
    MissingVariable,
    endpoint_for,
    header_secrets,
    provider_urls,
    real_keys,
)
from harness.gateway.model.throttle import Throttle
from harness.gateway.redact import Redactor
from harness.gateway.wires.usage import Usage
from harness.grants.access import Grants
from harness.plan.columns import control_of, row_for, split_variant
from harness.suite.apps.apps import Apps
from harness.suite.digests import digest_of
from harness.suite.keys import MIN_KEY_LENGTH, Keys, key_variables, model_keys, other_keys
from harness.suite.load import Suite
from harness.suite.model import Model, unsupported_setting
from harness.suite.request_fields import FORBIDDEN
from harness.suite.solving import Solve
from harness.suite.variant import Variant

log = logging.getLogger(__name__)

_LOCAL_MODEL = "or run `make local-model` in a checkout."


@dataclass(frozen=True)
class ResolvedModel:
    """Holds a row as this run will use it: its id, the way to its provider, its helpers and its variant."""

    row: Model
    model_id: str | None = None
    skipped: str | None = None
    forwarder: Forwarder | None = None  # a control has none
    url: str | None = None  # where that sends its requests
    partner: "ResolvedModel | None" = None
    describer: "ResolvedModel | None" = None
    user: "ResolvedModel | None" = None  # the run's, for the tasks that have a simulated one
    variant: Variant | None = None  # `row` already has its settings
    list_error: NoCatalogue | None = None  # why the provider did not confirm `model_id`
    identity: str | None = None  # who a cloud's row signs in as, and where
    unreachable: Outcome | None = None  # with `--reuse`: how a cell ends if it needs more than the recorded replies

    @property
    def name(self) -> str:
        return f"{self.row.name}+{self.variant.name}" if self.variant else self.row.name

    @property
    def provider(self) -> Provider:
        return PROVIDERS[self.row.provider]

    @property
    def control(self) -> str | None:
        return control_of(self.row.name)

    @property
    def local(self) -> bool:
        """Say whether it runs on this computer's cores."""
        return self.provider.local and not self.control

    @property
    def free(self) -> bool:
        return self.forwarder is None or self.forwarder.free

    @property
    def info(self) -> ModelInfo:
        url = self.row.base_url or self.url
        account = [self.row.key_variable or "", *(f"{name}: {text}" for name, text in sorted(self.row.headers.items()))]
        return ModelInfo(
            name=self.name,
            provider=self.row.served_by,
            model_id=self.model_id,
            control=bool(self.control),
            skipped=self.skipped,
            row=self.row.name if self.variant else None,
            variant=self.variant.name if self.variant else None,
            variant_digest=self.variant.digest if self.variant else None,
            server_digest=digest_of(url, *account) if url else None,
        )

    def role_info(self, prompt: str) -> RoleInfo:
        """Describe it as the model that plays a role for a whole run, in which it is sent `prompt`."""
        model, settings = f"{self.row.provider}:{self.model_id}", repr((self.row.temperature, self.row.effort))
        return RoleInfo(name=self.name, model=model, digest=digest_of(self.name.lower(), model, settings, prompt))

    def models_by_role(self, *, speakers: set[Role]) -> dict[Role, "ResolvedModel"]:
        roles: dict[Role, ResolvedModel | None] = {"tested": self, "partner": self.partner, "describer": self.describer}
        needed = speakers | {role for role, rule in ROLES.items() if not rule.opens_chat}
        return {role: model for role, model in roles.items() if model and role in needed}

    def for_cell(self, role: Role) -> CellModel:
        return CellModel(
            provider=self.row.provider,
            model=self.model_id or "",
            context=self.row.context,
            sees=self.row.sees,
            served_by=self.row.served_by if self.row.cloud else None,
            row=self.row.name,
            temperature=self.row.temperature,
            effort=self.row.effort,
            max_output_tokens=self.row.max_output_tokens,
            allow_fields=list(self.row.allow_fields),
            key_variable=self.provider.key_variable if role == "tested" else None,
        )

    def upstream(self, solve: Solve | None) -> Upstream:
        """Return what answers its requests: its provider, or for a control the task's solution."""
        if self.forwarder:
            return self.forwarder
        if self.unreachable:
            return Unreachable(self.unreachable)
        cloud = self.row.cloud
        control = Control(self.row.provider, solve if self.control == "reference" and solve else idle, cloud)
        endpoint = CLOUDS[cloud].for_control(self.provider) if cloud else Endpoint(self.provider, "http://control", "")

        async def answer(request: httpx.Request) -> httpx.Response:
            return await asyncio.to_thread(control, request)  # a solution is the suite's code, and may be slow

        client = httpx.AsyncClient(transport=httpx.MockTransport(answer), trust_env=False)
        return Forwarder(client, endpoint, Tariff("", None), Redactor([]))


def variants_of(models: Iterable[ResolvedModel]) -> list[Variant]:
    return list(dict.fromkeys(model.variant for model in models if model.variant))


def _known_keys(suite: Suite, variables: Mapping[str, str], apps: Apps) -> Keys:
    """Return every key at hand, but for the tokens that the suite's own servers and environments are given."""
    given = set(apps.secrets_of(suite.servers).values())
    for task in suite.tasks.values():
        given.update(apps.secrets_of((), task.environment, task.services).values())
    keys: dict[str, str] = {}
    for source in (os.environ, variables):  # a key that `--env-file` overrides is still one
        keys |= {key: name for key, name in other_keys(source).items() if key not in given}
    for source in (os.environ, variables, *(server.env_file for server in suite.servers.values())):
        keys |= model_keys(source, suite.models.values())
    return keys


class ModelResolver:
    """Resolves models' names. Close it with `aclose`, since it holds the connections that all cells share.

    `recorded` holds each `provider:model-id` whose replies can be reused. Such a model takes part even with no key.
    """

    def __init__(
        self, suite: Suite, variables: Mapping[str, str], recorded: Collection[str] = (), grants: Grants | None = None
    ) -> None:
        self._suite = suite
        self._variables = variables
        self._grants = grants or Grants(trusted=not suite.is_data)
        self._cloud_variables: set[str] = set()
        self._cloud_keys: dict[str, str] = {}
        self._gather_keys()
        self.provider_hosts = destinations_of(provider_urls(variables, suite.models.values()))
        self._recorded = recorded
        self._unnamed: Collection[str] = ()
        self._warned: set[str] = set()
        # By whether the provider is local: one client for the lists of models, and those for the cells' requests.
        self._clients: dict[bool, httpx.AsyncClient] = {}
        self._cells_clients = {local: Clients(partial(self._new_client, local)) for local in (False, True)}
        self._throttles: dict[str, Throttle] = defaultdict(Throttle)
        self._catalogues: dict[tuple[object, ...], asyncio.Task[set[str]]] = {}

    async def resolve(
        self, names: Sequence[str], pinned: Mapping[str, str | None] = {}, unnamed: Collection[str] = ()
    ) -> list[ResolvedModel]:
        """Resolve each name. `pinned` holds the ids that a stored run used, by name.

        No cloud's credentials are searched for on behalf of the rows that are `unnamed`, in lower case.
        """
        self._unnamed = unnamed
        columns = []
        for name in names:
            row_name, variant = split_variant(name, self._suite)
            row, model_id = row_for(row_name, self._suite), pinned.get(name)
            columns.append((replace(row, ids=[model_id]) if model_id else row, variant))
        return list(await asyncio.gather(*(self._column(row, variant) for row, variant in columns)))

    async def resolve_as_stored(self, name: str, stored: RoleInfo | None) -> ResolvedModel:
        """Resolve the model of a role. If it is the `stored` one, it keeps that model's id."""
        pinned = {name: stored.model_id} if stored and stored.name.lower() == name.lower() else {}
        return (await self.resolve([name], pinned))[0]

    def count_as_keys(self, cloud: str, found: Iterable[str] = ()) -> None:
        """Treat a cloud's sign-in as a model's key from now on. In a run without that cloud, a server may have it."""
        self._cloud_variables.update(CLOUDS[cloud].sign_in_variables, OIDC_VARIABLES)
        keys = dict.fromkeys(found, f"the sign-in to {cloud}")
        for source in (os.environ, self._variables):
            keys |= {source.get(name, "").strip(): name for name in self._cloud_variables}
        for key, name in keys.items():
            if len(key) >= MIN_KEY_LENGTH and not os.path.isfile(key):  # noqa: PTH113, which raises for a long key
                self._cloud_keys[key] = name
        self._gather_keys()

    def count_keys_of(self, other: "ModelResolver") -> None:
        """Take over the sign-ins that another resolver of the same run counts as keys."""
        self._cloud_variables |= other._cloud_variables
        self._cloud_keys |= other._cloud_keys
        self._gather_keys()

    def _gather_keys(self) -> None:
        suite, variables, rows = self._suite, self._variables, self._suite.models.values()
        keys = [*real_keys(variables, rows), *model_keys(variables, rows), *self._cloud_keys]
        for server in suite.servers.values():
            if server.env_file:
                keys += real_keys(server.env_file, rows)
        names = key_variables(rows) | self._cloud_variables
        self.apps = Apps(suite.servers, variables, set(filter(None, keys)), names, self._grants)
        self.keys = {**_known_keys(suite, variables, self.apps), **self._cloud_keys}
        keys = [*self.keys, *header_secrets(variables, rows)]
        self.redactor = Redactor([*keys, *self.apps.secrets.values()])
        self._from_replies = Redactor(keys)  # a server's secret is taken out of a reply only as that is stored

    async def aclose(self) -> None:
        for client in self._clients.values():
            await client.aclose()
        for clients in self._cells_clients.values():
            await clients.aclose()

    async def _column(self, row: Model, variant: Variant | None) -> ResolvedModel:
        model = await self._with_helpers(variant.change_row(row) if variant else row)
        return replace(model, variant=variant)

    def _warn(self, message: str) -> None:
        if message not in self._warned:  # each variant of a row would repeat it
            self._warned.add(message)
            log.warning(message)

    async def _with_helpers(self, row: Model) -> ResolvedModel:
        model = await self._resolve_row(row)
        if model.skipped:
            return model
        # A local model's chat stays on this computer, and costs nothing.
        partner = None if model.local else await self._helper(row, "partner", row.partner)
        describer = None if row.sees else await self._helper(row, "describer", row.describer, local_only=model.local)
        return replace(
            model, partner=partner or await self._resolve_row(row_for("reference", self._suite)), describer=describer
        )

    async def _helper(
        self, row: Model, role: Role, name: str | None, *, local_only: bool = False
    ) -> ResolvedModel | None:
        if name is None:
            return None
        other = row_for(name, self._suite)
        if local_only and not PROVIDERS[other.provider].local:
            problem: str | None = "A local model's chat is never sent to the cloud."
        elif PROVIDERS[other.provider].program or other.agent:
            problem = "A program or an agent cannot help another model."
        elif role == "describer" and not other.sees:
            problem = "It cannot see either."
        elif not (problem := (helper := await self._resolve_row(other)).skipped):
            return helper
        instead = "reference is" if role == "partner" else "it has none"
        self._warn(f"{name} cannot be the {role} of {row.name}, so {instead}. {problem}")
        return None

    async def _resolve_row(self, row: Model) -> ResolvedModel:
        for path in filter(PROVIDERS[row.provider].wire.forbids, row.allow_fields):
            raise UsageError(f"{row.place}: the allow_fields of {row.name!r} has {path!r}, which {FORBIDDEN}.")
        if unsupported := unsupported_setting(row):
            return ResolvedModel(row, skipped=f"A setting cannot be sent: {unsupported}.")
        if control_of(row.name):
            return ResolvedModel(row, row.ids[0])
        model = await (self._reach_cloud(row, row.cloud) if row.cloud else self._reach(row))
        recorded_ids = [model_id for model_id in row.ids if f"{row.served_by}:{model_id}" in self._recorded]
        if model.skipped and recorded_ids:
            self._warn(f"{row.name} can only be served its recorded replies. {model.skipped}")
            reason = f"It needs a reply from {row.name} that is not recorded. {model.skipped}"
            return ResolvedModel(row, recorded_ids[0], unreachable=Outcome("not-recorded", reason))
        return model

    async def _reach(self, row: Model) -> ResolvedModel:
        try:
            endpoint = endpoint_for(row, self._variables)
        except MissingVariable as missing:
            return ResolvedModel(row, skipped=str(missing))
        provider = endpoint.provider
        self.provider_hosts |= destinations_of([endpoint.url])
        if endpoint.missing:
            return ResolvedModel(row, skipped=endpoint.missing)
        list_error = None
        try:
            model_id = await self._choose_id(row, endpoint)
        except NoCatalogue as error:
            if provider.local:
                return ResolvedModel(row, skipped=f"No Ollama answers ({error}). Start it, {_LOCAL_MODEL}")
            # A key may be barred from the list alone, so its first cell will say what is wrong, if anything is.
            model_id, list_error = row.ids[0], error
            self._warn(f"{row.provider} did not list its models ({error}), so {row.name} uses {model_id}.")
        if model_id is None:
            fix = f"Pull it, {_LOCAL_MODEL}" if provider.local else "Update its row in models.py."
            return ResolvedModel(row, skipped=f"{row.provider} does not list {' or '.join(row.ids)}. {fix}")
        client = self._client(provider)
        if provider.local:
            row = replace(row, context=min(row.context_tokens, await ollama_context(client, endpoint, model_id)))
        tariff = replace(provider.tariff(model_id, row.price), borrowed=bool(row.base_url and not row.price))
        return replace(self._reached(row, endpoint, tariff), list_error=list_error)

    async def _reach_cloud(self, row: Model, cloud: str) -> ResolvedModel:
        named = row.name.lower() not in self._unnamed
        try:
            endpoint = await asyncio.to_thread(CLOUDS[cloud].for_row, row, self._variables, named=named)
        except MissingVariable as missing:
            return ResolvedModel(row, skipped=self.redactor.text(str(missing)))
        self.provider_hosts |= destinations_of([endpoint.url])
        error = None
        try:
            await endpoint.credentials.token()
        except SignInFailed as failed:  # its first cell tries again, and is an error as it would be with a bad key
            error = NoCatalogue(str(failed), failed.failure)
        self.count_as_keys(cloud, endpoint.credentials.secrets)
        model = self._reached(row, endpoint, endpoint.tariff(row.ids[0], row.price))
        return replace(model, identity=endpoint.identity, list_error=error)

    def _reached(self, row: Model, endpoint: Endpoint, tariff: Tariff) -> ResolvedModel:
        if tariff.cost(Usage(1, 1)) is None:
            unless = " unless OpenRouter reports it" if row.provider == "openrouter" else ""
            unless = " unless its replies name a listed model" if tariff.by_reply else unless
            self._warn(f"The cost of {row.name} is unknown{unless}. {NO_PRICE_ADVICE}")
        clients = self._cells_clients[endpoint.provider.local]
        forwarder = Forwarder(clients, endpoint, tariff, self._from_replies, self._throttles[endpoint.url])
        return ResolvedModel(row, tariff.model, forwarder=forwarder, url=endpoint.url)

    async def _choose_id(self, row: Model, endpoint: Endpoint) -> str | None:
        if row.name.lower() not in self._suite.models and not endpoint.provider.local:
            return row.ids[0]  # named outright, perhaps by an alias that no list shows
        account = (endpoint.url, endpoint.key, *sorted(endpoint.headers.items()))
        if account not in self._catalogues:
            self._catalogues[account] = asyncio.create_task(listed_models(self._client(endpoint.provider), endpoint))
        listed = await self._catalogues[account]
        return next((model_id for model_id in row.ids if model_id in listed), None)

    def _client(self, provider: Provider) -> httpx.AsyncClient:
        if provider.local not in self._clients:
            self._clients[provider.local] = self._new_client(provider.local)
        return self._clients[provider.local]

    def _new_client(self, local: bool) -> httpx.AsyncClient:
        limits, trusted = httpx.Limits(max_connections=None, keepalive_expiry=60), self._trusted
        try:
            # A local model's chat does not go through a proxy either.
            return httpx.AsyncClient(limits=limits, verify=trusted, trust_env=not local)
        except ImportError:
            raise UsageError("A SOCKS proxy is set. Install httpx[socks] beside conch-eval, or unset it.") from None
        except (ValueError, httpx.InvalidURL):  # not quoted: it may hold a password
            raise UsageError("HTTP_PROXY, HTTPS_PROXY, ALL_PROXY or NO_PROXY is not valid. Correct it.") from None

    @cached_property
    def _trusted(self) -> ssl.SSLContext:
        return ssl.create_default_context(cafile=ca_bundle())
