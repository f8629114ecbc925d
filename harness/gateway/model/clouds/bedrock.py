"""Reaches Claude on Amazon Bedrock Runtime."""

import json
import re
from dataclasses import replace
from typing import Any, ClassVar, Self
from urllib.parse import quote, unquote

import httpx

from harness.gateway.model.clouds import event_stream
from harness.gateway.model.clouds.cloud import Cloud, Handler, Setup, makers_request, move_version
from harness.gateway.model.clouds.credentials import Credentials, Key, Token, extra
from harness.gateway.model.clouds.faults import FILTERED
from harness.gateway.model.money import Tariff
from harness.gateway.model.providers import Provider
from harness.gateway.model.sign_in import MissingVariable
from harness.gateway.sse import ServerEvent
from harness.gateway.wires.controls import RejectedRequest, require
from harness.gateway.wires.shapes import Json
from harness.suite.model import Price
from harness.text import one_line

_KEY = "AWS_BEARER_TOKEN_BEDROCK"
_KEY_PAIR = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY")


class AwsCredentials(Credentials):
    """The keys in the variables, or else whatever botocore's chain finds."""

    def __init__(self, setup: Setup) -> None:
        self._setup = setup
        self._keys = [setup.first(name) for name in (*_KEY_PAIR, "AWS_SESSION_TOKEN")]
        if not all(self._keys[:2]):
            setup.require_named(f"{_KEY}, or {' and '.join(_KEY_PAIR)}")
        with extra("bedrock", "botocore"):
            from botocore import exceptions
        self.passing_errors = (exceptions.ConnectionError, exceptions.HTTPClientError)
        try:
            self._find()
        except (exceptions.BotoCoreError, exceptions.ClientError) as error:
            raise MissingVariable(
                f"AWS gave no credentials ({one_line(str(error))}). Sign in, or set {_KEY}."
            ) from None
        super().__init__(self._describe(), *self._keys)

    def fetch(self, *, renew: bool) -> Token:
        if renew:
            self._find()  # another program may have written new ones to the profile
        frozen = self._found.get_frozen_credentials()
        return (frozen.access_key, frozen.secret_key, frozen.token or "")

    def _find(self) -> None:
        from botocore.credentials import Credentials as KeyPair
        from botocore.exceptions import NoCredentialsError
        from botocore.session import Session

        self.region = ""
        if all(self._keys[:2]):
            self._found: Any = KeyPair(self._keys[0], self._keys[1], self._keys[2] or None)
            return
        session = Session(profile=self._setup.first("AWS_PROFILE") or None)
        for setting, name in {
            "config_file": "AWS_CONFIG_FILE",
            "credentials_file": "AWS_SHARED_CREDENTIALS_FILE",
        }.items():
            if path := self._setup.first(name):  # botocore does not see --env-file
                session.set_config_variable(setting, path)
        found = session.get_credentials()
        if found is None:
            raise NoCredentialsError
        self._found, self.region = found, session.get_config_variable("region") or ""

    def _describe(self) -> str:
        if all(self._keys[:2]):
            return f"the AWS access key that ends in {self._keys[0][-4:]}"
        if role := self._setup.first("AWS_ROLE_ARN"):
            return f"the AWS role {role}"
        return f"the AWS profile {self._setup.first('AWS_PROFILE') or 'default'} ({self._found.method})"


class Bedrock(Cloud):
    price_list = "aws"
    address_variables = "AWS_REGION or ANTHROPIC_BEDROCK_BASE_URL"
    sign_in_variables = (
        *_KEY_PAIR,
        "AWS_SESSION_TOKEN",
        "AWS_SECURITY_TOKEN",
        "AWS_WEB_IDENTITY_TOKEN_FILE",
        "AWS_CONTAINER_AUTHORIZATION_TOKEN",
    )
    expired_status = 403
    fixes: ClassVar = {
        "account-fault": "This identity may not use the model in {region}; enable the model in Bedrock's console, and "
        "allow bedrock:InvokeModel and bedrock:InvokeModelWithResponseStream",
        "unknown-model": "Bedrock does not serve this id in {region}; check AWS_REGION, and use the id of an "
        "inference profile for that region, as in global.anthropic.MODEL",
        "rate-limit": "Bedrock's throttling did not lift; use --resume later, or raise the model's quota in {region}",
    }

    @classmethod
    def locate(cls, provider: Provider, setup: Setup) -> Self:
        url = setup.row.base_url or setup.first("ANTHROPIC_BEDROCK_BASE_URL", "AWS_ENDPOINT_URL_BEDROCK_RUNTIME")
        # A signature holds only for the region that is addressed.
        addressed = re.search(r"\bbedrock-runtime(?:-fips)?\.([a-z]+(?:-[a-z]+)+-\d+)\.", url)
        region = addressed[1] if addressed else setup.word("AWS_REGION", "AWS_DEFAULT_REGION")
        credentials = setup.key(_KEY) or AwsCredentials(setup)
        if isinstance(credentials, AwsCredentials):
            region = region or credentials.region
        if not region and not (url and isinstance(credentials, Key)):
            raise MissingVariable("AWS_REGION is not set.")
        url = url.rstrip("/") or f"https://bedrock-runtime.{region}.amazonaws.com"
        return cls(provider, url, "", credentials=credentials, region=region)

    def tariff(self, model_id: str, price: Price | None) -> Tariff:
        # The ARN of an application's inference profile does not name its model.
        return replace(super().tariff(model_id, price), by_reply="claude" not in model_id)

    def route(self, target: str, headers: httpx.Headers, body: Json) -> str:
        move_version(headers, body)
        if betas := headers.pop("anthropic-beta", "").replace(",", " ").split():
            body["anthropic_beta"] = list(dict.fromkeys(betas))
        action = "invoke-with-response-stream" if body.pop("stream", False) else "invoke"
        return f"/model/{quote(body.pop('model'), safe=':')}/{action}"

    def sign(self, request: httpx.Request, token: Token) -> None:
        if isinstance(self.credentials, Key):
            super().sign(request, token)
            return
        from botocore.auth import SigV4Auth
        from botocore.awsrequest import AWSRequest
        from botocore.credentials import Credentials as KeyPair

        headers = {
            name: value for name, value in request.headers.items() if name != "connection"
        }  # a proxy's to change
        signed = AWSRequest("POST", str(request.url), headers, request.content)
        SigV4Auth(KeyPair(token[0], token[1], token[2] or None), "bedrock", self.region).add_auth(signed)
        request.headers.update(dict(signed.headers))

    def translated(self, response: httpx.Response) -> httpx.Response:
        if event_stream.CONTENT_TYPE not in response.headers.get("content-type", "").lower():
            return response
        events = event_stream.as_server_events(response.aiter_bytes())
        return httpx.Response(response.status_code, headers={"content-type": "text/event-stream"}, content=events)

    def error_in(self, event: Json) -> Json | None:
        """A guardrail's own words come as if the model had said them."""
        if event.get("amazon-bedrock-guardrailAction") == "INTERVENED":
            return {"code": FILTERED, "message": "A Bedrock guardrail intervened."}
        return None

    @staticmethod
    def serve(request: httpx.Request, control: Handler) -> httpx.Response:
        route = re.fullmatch(r"/model/([^/]+)/invoke(-with-response-stream)?", request.url.raw_path.decode())
        if route is None:
            raise RejectedRequest("Unknown operation.", 404)
        body = json.loads(request.content)
        require("authorization" in request.headers, "Missing Authentication Token", 403)
        require(body.pop("anthropic_version", None), "anthropic_version: Field required")
        require(not {"model", "stream"} & body.keys(), "model, stream: Extra inputs are not permitted")
        response = control(
            makers_request("/v1/messages", body | {"model": unquote(route[1]), "stream": bool(route[2])})
        )
        if not (route[2] and response.is_success):
            return response
        events = [ServerEvent.parse(raw).text for raw in response.text.split("\n\n") if raw]
        frames = b"".join(map(event_stream.chunk_frame, events))
        return httpx.Response(200, headers={"content-type": event_stream.CONTENT_TYPE}, content=frames)
