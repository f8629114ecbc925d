"""Plays the user's function as an agent, by the protocol of docs/agents.md.

It runs in the agent's container, on the Python that has the suite's libraries, so it imports only the standard library.
"""

import asyncio
import http.client
import importlib
import inspect
import json
import os
import reprlib
import sys
import traceback
from collections.abc import Awaitable, Callable
from functools import reduce
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

_ADVICE = {  # by some words of the traceback
    "No module named": " Add its package to image/requirements.txt, or its file to fixtures/.",
    "Read-only file system": " It can write only in /tmp and $CONCH_WORKSPACE.",
    "failure in name resolution": " It has no network, and reaches only what Agent(hosts=) names, by the proxy.",
    "Connection refused": ' To reach a port of your own computer, add hosts=["127.0.0.1:PORT"] to its Agent.',
}


class Misfit(Exception):
    """Says how the function differs from what is asked of it."""


def main(target: str, *, only_load: bool) -> None:
    """Take turns until the function fails. The suite's folder is the working directory."""
    url, suite = os.environ["CONCH_URL"], Path.cwd()
    loop = asyncio.Runner()  # one for all turns, since the app's clients are bound to it
    try:
        function = load(target, suite)  # before the first turn, which starts the clock
        while turn := _request(url, "turn"):
            answer = "" if only_load else function(chat_of(json.loads(turn)))
            if inspect.isawaitable(answer):
                answer = loop.run(_awaited(answer))
            if not isinstance(answer, str):
                got = f"{type(answer).__name__} ({reprlib.repr(answer)})"
                raise Misfit(f"{target} must return the answer as text, but it returned {got}.")
            _request(url, "answer", answer)
    except Misfit as misfit:
        _request(url, "crash", str(misfit))
    except BaseException as error:  # even `sys.exit`
        traceback.print_exception(error)
        _request(url, "crash", crash_reason(error, target, suite))


def load(target: str, suite: Path) -> Callable[[list[dict[str, str]]], object]:
    file, _, name = target.rpartition(":")
    path, fixtures = suite / file, suite / "fixtures"
    if not path.is_file():
        raise Misfit(f"{file} is not in the image. Only what is in fixtures/, and neither hidden nor private, is.")
    # As pytest imports a file: by its dotted name if it is in a package, so that both kinds of import work in it.
    root = next(folder for folder in path.parents if folder == fixtures or not (folder / "__init__.py").exists())
    sys.path[:0], sys.argv[:] = [str(root), str(fixtures)], [file]
    dotted = ".".join(path.relative_to(root).with_suffix("").parts).removesuffix(".__init__")
    module: Any = importlib.import_module(dotted)
    if getattr(module, "__file__", None) != str(path):
        raise Misfit(f"{file} has the name of another module, {module.__name__}. Rename it.")
    function: Any = reduce(lambda owner, part: getattr(owner, part, None), name.split("."), module)
    if not callable(function):
        own = [one.__name__ for one in vars(module).values() if inspect.isfunction(one) and _is_from(one, module)]
        raise Misfit(f"{file} has no function {name}. It has: {', '.join(own) or 'none'}.")
    try:
        inspect.signature(function, follow_wrapped=False).bind([])
    except TypeError as error:
        raise Misfit(f"{target} must take one argument, the chat: {error}.") from None
    return function  # type: ignore[no-any-return]


def _is_from(function: Callable[..., object], module: object) -> bool:
    return inspect.getmodule(function) is module


def chat_of(turn: dict[str, Any]) -> list[dict[str, str]]:
    """Return what was said, without the steps between a message and its answer."""
    said = [(message["role"], message["text"]) for message in turn["history"] if not message.get("calls")]
    system = [("system", turn["system"])] if turn["system"] else []
    return [{"role": role, "content": text} for role, text in (*system, *said, ("user", turn["prompt"]))]


def crash_reason(error: BaseException, target: str, suite: Path) -> str:
    """Name the last line of the app's own that ran, since the error may come from deep in a library."""
    advice = [advice for words, advice in _ADVICE.items() if words in "".join(traceback.format_exception(error))]
    places = [(frame.filename, frame.lineno) for frame in traceback.extract_tb(error.__traceback__)]
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
        places += [(frame.filename, frame.lineno) for frame in traceback.extract_tb(error.__traceback__)]
    if isinstance(error, SyntaxError) and error.filename:
        places.append((error.filename, error.lineno))
    own = [f"{file}:{line}".removeprefix(f"{suite}/") for file, line in places if file.startswith(f"{suite}/fixtures/")]
    what = f"{type(error).__name__}: {str(error)[:300]}".rstrip(" :.")
    return f"The app crashed at {own[-1] if own else target}: {what}.{''.join(advice)}"


async def _awaited(answer: Awaitable[object]) -> object:
    return await answer


def _request(url: str, route: str, text: str | None = None) -> bytes:
    """Return the reply's body, or nothing once the cell has ended. The app's proxy and default timeout do not apply."""
    cell = urlsplit(url)
    connection = http.client.HTTPConnection(cell.netloc, timeout=None)
    method, body = ("GET", None) if text is None else ("POST", text.encode(errors="replace"))
    try:
        connection.request(method, f"{cell.path}/{route}", body)
        reply = connection.getresponse()
        if reply.status == http.HTTPStatus.REQUEST_ENTITY_TOO_LARGE:
            raise Misfit(reply.read().decode())
        return reply.read()
    except ConnectionError:
        return b""
    finally:
        connection.close()


if __name__ == "__main__":
    main(sys.argv[1], only_load="--only-load" in sys.argv)
