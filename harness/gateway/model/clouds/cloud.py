"""Holds what the three clouds share."""

import json
import re
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import ClassVar, NamedTuple, Self

import httpx

from harness.errors import UsageError
from harness.gateway.model.clouds.credentials import Credentials, Key, Token
from harness.gateway.model.clouds.faults import explained
from harness.gateway.model.faults import ProviderFailure
from harness.gateway.model.providers import PROVIDERS, Provider
from harness.gateway.model.sign_in import Endpoint, MissingVariable, require_url, row_headers
from harness.gateway.wires import KEY_HEADERS
from harness.gateway.wires.shapes import Json
from harness.suite.model import Model

_ANTHROPIC_VERSION = "2026-10-21"
# Some models on a cloud take a cache point only on a block, and not for the whole request.
_NO_AUTOMATIC_CACHE = re.compile(rb"(?<![\w.])cache_control: Extra inputs")

Handler = Callable[[httpx.Request], httpx.Response]


class Setup(NamedTuple):
    """What a row's endpoint is found from."""

    row: Model
    variables: Mapping[str, str]  # those that are set, without spaces around them
    named: bool  # whether the user named the row, so that its credentials may be searched for

    def first(self, *names: str) -> str:
        return next((self.variables[name] for name in names if name in self.variables), "")

    def word(self, *names: str) -> str:
        """Return a region or a project, which becomes part of a URL."""
        name = next((name for name in names if name in self.variables), None)
        if name and not re.fullmatch(r"[a-z0-9][a-z0-9.:-]*", self.variables[name].lower()):
            raise UsageError(f"{name} must be an id of letters, digits and hyphens, and not a display name.")
        return self.first(*names).lower()

    def key(self, *names: str) -> Key | None:
        """Return the key that the row names, or else the first of these that is set."""
        own = self.row.key_variable
        if own and own not in self.variables:
            raise MissingVariable(f"{own} is not set.")
        return Key.among(self.variables, *([own] if own else names))

    def require_named(self, variables: str) -> None:
        if not self.named:
            raise MissingVariable(
                f"A cloud's credentials are searched for only when its row is named. "
                f"Add --models {self.row.name}, or set {variables}."
            )


@dataclass(frozen=True, kw_only=True)
class Cloud(Endpoint, ABC):
    """Rewrites a request for a maker's API into the cloud's own, and signs it.

    Its `key` is always empty, so that not even `--inject-key` puts a cloud's credential in a cell.
    """

    credentials: Credentials = field(repr=False)
    region: str = ""
    _refused_fields: set[str] = field(default_factory=set, repr=False)

    price_list: ClassVar[str]
    address_variables: ClassVar[str]  # what to check when nothing answers
    sign_in_variables: ClassVar[Sequence[str]]  # they count as a model's keys in a run that uses this cloud
    fixes: ClassVar[Mapping[str, str]]  # by an error's cause; {region} is filled in
    expired_status: ClassVar[int] = 401

    @classmethod
    def for_row(cls, row: Model, variables: Mapping[str, str], *, named: bool) -> Self:
        """Find the address and the credentials, which may block. Raises `MissingVariable` and `UsageError`."""
        headers = row_headers(row, variables)
        provider = replace(
            PROVIDERS[row.provider],
            price_list=cls.price_list,
            url_variable=f"the base_url of {row.name}" if row.base_url else cls.address_variables,
        )
        given = {name: value.strip() for name, value in variables.items() if value.strip()}
        return require_url(replace(cls.locate(provider, Setup(row, given, named)), headers=headers))

    @classmethod
    @abstractmethod
    def locate(cls, provider: Provider, setup: Setup) -> Self: ...

    @classmethod
    def for_control(cls, provider: Provider) -> Self:
        return cls(provider, "http://control", "", credentials=Key("", "made-up-for-a-control"), region="global")

    @abstractmethod
    def route(self, target: str, headers: httpx.Headers, body: Json) -> str:
        """Return the cloud's path for a request to the maker's `target`, and change its headers and body to suit."""

    @staticmethod
    @abstractmethod
    def serve(request: httpx.Request, control: Handler) -> httpx.Response:
        """Play the cloud's side for a control. Raises `RejectedRequest` for what is not on its route."""

    def sign(self, request: httpx.Request, token: Token) -> None:
        request.headers["authorization"] = f"Bearer {token[0]}"

    @property
    def missing(self) -> str | None:
        return None

    @property
    def identity(self) -> str:
        return f"{self.credentials.identity}, in {self.region or httpx.URL(self.url).host}"

    def classify(self, status: int, headers: Mapping[str, str], body: str) -> ProviderFailure:
        fixes = {cause: fix.format(region=self.region or "its region") for cause, fix in self.fixes.items()}
        fixes["bad-key"] = f"The cloud rejected {self.identity}; check it, and that it holds for that region"
        error = f"{headers.get('x-amzn-errortype', '')} {body}"
        return explained(super().classify(status, headers, body), status, error, fixes)

    def secrets_of(self, response: httpx.Response) -> list[str]:
        signatures = re.findall(r"Signature=(\w+)", response.request.headers.get("authorization", ""))
        return [*self.credentials.secrets, *signatures]

    async def async_auth_flow(self, request: httpx.Request) -> AsyncGenerator[httpx.Request, httpx.Response]:
        token = await self.credentials.token()
        marks_blocks = "cache_control" in self._refused_fields
        response = yield self._rewritten(request, token)
        if response.status_code == self.expired_status:
            rejected, token = token, await self.credentials.token(rejected=token)
            if token != rejected:
                response = yield self._rewritten(request, token)
        if response.status_code == 400 and not marks_blocks and _NO_AUTOMATIC_CACHE.search(await response.aread()):
            self._refused_fields.add("cache_control")
            yield self._rewritten(request, token)

    def _rewritten(self, request: httpx.Request, token: Token) -> httpx.Request:
        body, headers = json.loads(request.content), request.headers.copy()
        del headers["content-length"]
        headers.update(self.headers)
        if "cache_control" in self._refused_fields:
            _mark_last_block(body)
        target = request.url.raw_path.removeprefix(httpx.URL(self.url).raw_path.rstrip(b"/")).decode()
        url = self.url + self.route(target, headers, body)
        content = json.dumps(body, ensure_ascii=False, separators=(",", ":")).encode()
        sent = httpx.Request("POST", url, headers=headers, content=content, extensions=request.extensions)
        self.sign(sent, token)
        sent.headers.update(
            {name: self.headers[name] for name in KEY_HEADERS & self.headers.keys()}
        )  # the row's own wins
        return sent


def _mark_last_block(body: Json) -> None:
    """Move a request's own cache point to its last block, which is what it stands for."""
    mark = body.pop("cache_control", None)
    if mark and body.get("messages") and (content := body["messages"][-1].get("content")):
        blocks = [{"type": "text", "text": content}] if isinstance(content, str) else content
        body["messages"][-1]["content"] = [*blocks[:-1], {"cache_control": mark} | blocks[-1]]


def move_version(headers: httpx.Headers, body: Json) -> None:
    """A cloud takes the version of Anthropic's API in the body. An older client's value is not one that it knows."""
    headers.pop("anthropic-version", None)
    body["anthropic_version"] = _ANTHROPIC_VERSION


def makers_request(target: str, body: Json) -> httpx.Request:
    return httpx.Request("POST", f"http://control{target}", json=body)
