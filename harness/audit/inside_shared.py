"""Runs in the audit's shared container in place of its driver, beside `inside.py`. The host judges what this sees.

It is given two cells. The first asks and reports, and the second only lends its key.
"""

import asyncio
import importlib
import itertools
import json
import os
import sys
from collections import defaultdict
from typing import Any

from harness.cell.link import Link
from harness.contract.frames import Frame, FrameKind, RequestHead, ResponseHead

inside = importlib.import_module("inside")  # the cell's looks, from the same folder
UNANSWERED_SECONDS = 2


class TwoCells(Link):
    def __init__(self) -> None:
        self.given: dict[str, tuple[int, str, Any]] = {}  # by its turn's text, each cell's number, key and spec
        self.both = asyncio.Event()
        self._frames: dict[int, asyncio.Queue[Frame]] = defaultdict(asyncio.Queue)
        self._numbers: dict[int, itertools.count[int]] = defaultdict(lambda: itertools.count(1))
        super().__init__()

    def _deliver(self, frame: Frame) -> None:
        if frame.kind == FrameKind.CELL_START:
            (variables, is_alone), spec = map(json.loads, frame.payload.split(b"\n", 1))
            if is_alone:  # the container that they shared is lost
                os._exit(1)
            self.given[spec["script"]["turns"][0]["text"]] = frame.exchange, "".join(variables.values()), spec
            if len(self.given) == 2:
                self.both.set()
        elif frame.kind == FrameKind.CELL:
            self._frames[frame.exchange].put_nowait(Frame.decode(frame.payload))

    async def ask(self, text: str, cell: str = "first", key_of: str = "first", system: str = "") -> int:
        """Ask the model as one cell, with the key of either, and return the status."""
        number, _, spec = self.given[cell]
        messages = [{"role": "user", "content": text}]
        body = json.dumps({"model": spec["models"]["tested"]["model"], "system": system, "messages": messages}).encode()
        headers = {"x-api-key": self.given[key_of][1]}
        head = RequestHead(method="POST", target="/v1/messages", headers=headers, length=len(body))
        request = Frame(FrameKind.REQUEST, next(self._numbers[number]), head.model_dump_json().encode() + b"\n" + body)
        self.send(Frame(FrameKind.CELL, number, request.encode()))
        status = ResponseHead.model_validate_json((await self._frames[number].get()).payload).status
        while (await self._frames[number].get()).kind == FrameKind.DATA:
            pass
        return status

    async def ask_after_the_end(self, text: str) -> int | None:
        self.end("second")
        try:
            return await asyncio.wait_for(self.ask(text, "second", "second"), UNANSWERED_SECONDS)
        except TimeoutError:
            return None

    async def all_that_it_holds(self) -> list[str]:
        return [json.dumps(self.given), *inside.of_each_process("environ")]

    def end(self, cell: str) -> None:
        self.send(Frame(FrameKind.CELL_END, self.given[cell][0]))


async def main() -> None:
    link = TwoCells()
    await link.both.wait()
    for name, look in json.loads(sys.argv[1]).items():
        try:
            if method := getattr(link, look["function"], None):
                outcome = {"seen": await method(**look["arguments"])}
            else:
                outcome = {"seen": getattr(inside, look["function"])(**look["arguments"])}
        except Exception as error:
            outcome = {"error": f"{type(error).__name__}: {error}"}
        await link.ask(json.dumps({"probe": name, **outcome}), system="report")
    for cell in link.given:
        link.end(cell)
    await asyncio.Future()


if __name__ == "__main__":
    asyncio.run(main())
