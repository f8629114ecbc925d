"""Keeps a cloud's token fresh during a run."""

import asyncio
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from harness.errors import UsageError
from harness.gateway.model.faults import ProviderFailure, SignInFailed
from harness.gateway.model.sign_in import MissingVariable
from harness.gateway.redact import Redactor
from harness.text import one_line

Token = tuple[str, ...]  # a bearer token alone, or AWS's key id, secret key and session token


class Credentials(ABC):
    """Gives the token for each request. All of a row's cells share one."""

    passing_errors: tuple[type[Exception], ...] = ()  # of the library's, those that mean a network's fault

    def __init__(self, identity: str, *secrets: str) -> None:
        self.identity = identity  # for `doctor`, so never a secret
        self.secrets = set(filter(None, secrets))  # with every token so far
        self._token: Token = ()
        self._lock = asyncio.Lock()

    @abstractmethod
    def fetch(self, *, renew: bool) -> Token:
        """Return a token that is not about to expire, or with `renew` a new one if there can be one. It may block."""

    async def token(self, rejected: Token | None = None) -> Token:
        """Return the current token. The cells that had one `rejected` share one renewal. Raises `SignInFailed`."""
        async with self._lock:
            try:
                self._token = await asyncio.to_thread(self.fetch, renew=rejected == self._token)
            except Exception as error:  # the libraries run programs and read files, and their errors share no base
                said = one_line(Redactor(self.secrets).text(str(error) or type(error).__name__))
                on_network = any(isinstance(one, self.passing_errors) for one in (error, error.__cause__))
                if on_network or getattr(error, "retryable", False):
                    failure = ProviderFailure("outage", f"The cloud's sign-in is failing; use --resume later. {said}")
                else:
                    failure = ProviderFailure("signed-out", f"The cloud gave no token; sign in again. {said}")
                raise SignInFailed(failure) from None
            self.secrets.update(filter(None, self._token))
            return self._token


class Key(Credentials):
    """An API key, or a token that the user made, which cannot be renewed."""

    def __init__(self, variable: str, value: str) -> None:
        if not re.fullmatch(r"[!-~]+", value):
            raise UsageError(f"{variable} has a space, a line break or a non-ASCII character. Paste it again.")
        super().__init__(f"the key in {variable}", value)
        self.variable = variable
        self._value = value

    @classmethod
    def among(cls, variables: Mapping[str, str], *names: str) -> "Key | None":
        return next((cls(name, variables[name]) for name in names if name in variables), None)

    def fetch(self, *, renew: bool) -> Token:
        return (self._value,)


@contextmanager
def extra(name: str, library: str) -> Iterator[None]:
    """Wrap the imports of a cloud's library, so that a row without it is skipped with the way to install it."""
    try:
        yield
    except ImportError:
        raise MissingVariable(f"This sign-in needs {library}: pip install 'conch-evals[{name}]'") from None
