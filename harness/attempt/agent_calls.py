"""Adds to an agent's record what only the gateway saw: the model's words, and its calls to the agent's own tools."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from harness.contract.events import COMMENTARY, Event
from harness.contract.exchange import Exchange
from harness.contract.record import Record
from harness.contract.tools import OfferedTool
from harness.contract.untrusted import parse_untrusted
from harness.gateway.wires import wire_for
from harness.gateway.wires.streams import read_stored
from harness.gateway.wires.wire import ToolResult


@dataclass
class _Call:
    id: str
    name: str
    arguments: dict[str, Any]
    position: int  # how many events the cell had recorded when the model was asked
    offered: set[str]  # the tools of that request
    result: ToolResult | None = None
    recorded: bool = False  # the agent passed it to Conch, so the cell has it


@dataclass
class _Reply:
    position: int
    words: str
    calls: list[_Call] = field(default_factory=list)


def add_agents_calls(record: Record, exchanges: Iterable[Exchange], *, conch_tools: bool) -> None:
    """Put the model's replies among the record's events, each where it was asked for, and list the agent's tools."""
    replies, offered = _read_replies(exchanges)
    _mark_recorded([call for reply in replies for call in reply.calls], record.events)
    conchs = record.tools or []
    by_position = defaultdict(list)
    last = len(record.events) - 1 if record.events and record.events[-1].kind == "end" else len(record.events)
    for reply in replies:
        by_position[min(reply.position, last)].append(reply)

    events: list[Event] = []
    for position in range(len(record.events) + 1):
        for reply in by_position[position]:
            answers = [
                event.text.strip() for _, event in _rest_of_turn(record.events, position) if event.kind == "reply"
            ]
            for event in _events_of(reply, answers, conchs if conch_tools else []):
                events.append(event.model_copy(update={"at": events[-1].at if events else 0, "from_gateway": True}))
        events += record.events[position : position + 1]
    record.events = events

    names = [*offered, *(event.name for event in events if event.kind == "call" and event.from_gateway)]
    own = [name for name in dict.fromkeys(names) if all(name != tool.name for tool in conchs)]
    record.tools = conchs + [OfferedTool(name=name, original_name=name) for name in own]


def _read_replies(exchanges: Iterable[Exchange]) -> tuple[list[_Reply], list[str]]:
    """Return each answer that the agent got, with the results that it sent back, and every tool that it offered."""
    replies: list[_Reply] = []
    offered: dict[str, None] = {}
    waiting: list[_Call] = []
    for exchange in exchanges:
        wire, body = wire_for(exchange.target), exchange.request
        if exchange.role != "tested" or exchange.retried or wire is None or not isinstance(body, dict):
            continue
        names = wire.tool_names(body)
        offered |= dict.fromkeys(names)
        waiting = _give_results(waiting, wire.results(body))
        if exchange.cause:
            continue
        reading = read_stored(wire, exchange.body)
        reply = _Reply(exchange.after_events, wire.said(reading, body).strip())
        for call in reading.calls:
            reply.calls.append(_Call(str(call.id), str(call.name), _parsed(call.arguments), reply.position, set(names)))
        replies.append(reply)
        waiting += reply.calls
    return replies, list(offered)


def _parsed(arguments: Any) -> dict[str, Any]:
    """Return a call's arguments as an object. Free text, and JSON that is broken, go under `input`."""
    text = arguments if isinstance(arguments, str) else json.dumps(arguments)
    if text.strip() in ("", "null"):
        return {}
    try:
        value = parse_untrusted(text.encode())
    except ValueError:
        value = None
    return value if isinstance(value, dict) else {"input": text}


def _give_results(waiting: list[_Call], results: list[ToolResult]) -> list[_Call]:
    """Give calls their results from one request, and return those that still have none.

    A request repeats the whole chat, and ids may be missing or used again, so the last calls get the last results.
    """
    for call in reversed(waiting):
        for index in reversed(range(len(results))):
            result = results[index]
            if result.id == call.id if result.id and call.id else result.name == call.name:
                call.result = results.pop(index)
                break
    return [call for call in waiting if call.result is None]


def _mark_recorded(calls: Sequence[_Call], events: Sequence[Event]) -> None:
    """Pair the model's calls with those that the cell recorded, the surest pairs first.

    A framework may give Conch's tools a prefix or other names, and may add or convert arguments.
    """
    likenesses: list[Callable[[_Call, Event], bool]] = [
        lambda call, event: call.name == event.name and call.arguments == event.arguments,
        lambda call, event: _is_named(call.name, event.name) and call.arguments == event.arguments,
        lambda call, event: call.name == event.name,
        lambda call, event: _is_named(call.name, event.name),
        lambda call, event: bool(call.arguments) and call.arguments == event.arguments,
    ]
    paired: set[int] = set()
    for is_like in likenesses:
        for call in calls:
            for position, event in () if call.recorded else _rest_of_turn(events, call.position):
                if event.kind == "call" and position not in paired and is_like(call, event):
                    call.recorded = True
                    paired.add(position)
                    break


def _is_named(shown: str, name: str) -> bool:
    """Whether a tool that the model was shown is this one of Conch's, as in `mcp__conch__read_file`."""
    return bool(re.fullmatch(rf"(.*[_.:/-])?{re.escape(name.replace('-', '_'))}", shown.replace("-", "_")))


def _rest_of_turn(events: Sequence[Event], start: int) -> Iterable[tuple[int, Event]]:
    for position in range(start, len(events)):
        if "user" in (events[position].kind, events[position].role):
            return
        yield position, events[position]


def _events_of(reply: _Reply, answers: Sequence[str], conchs: Sequence[OfferedTool]) -> list[Event]:
    """Return what the cell did not record of one reply. Only what the agent handed in is the answer."""
    calls = [call for call in reply.calls if not call.recorded]
    words = "" if reply.words in answers else reply.words
    events = [Event(kind="reply", name=COMMENTARY, text=words)] if words or calls else []
    for number, call in enumerate(calls, 1):
        meant = _conchs_tool(call, conchs)
        name, call_id = meant or call.name, call.id or f"own_{reply.position}_{number}"
        events.append(Event(kind="call", call_id=call_id, name=name, arguments=call.arguments))
        not_run = meant is not None or call.name not in call.offered
        if call.result or not_run:
            text, failed = (call.result.text, call.result.failed) if call.result else ("", False)
            flags = {"failed": failed or not_run, "not_run": not_run}
            events.append(Event(kind="result", call_id=call_id, name=name, text=text).model_copy(update=flags))
    return events


def _conchs_tool(call: _Call, conchs: Sequence[OfferedTool]) -> str | None:
    """Return the tool of Conch's that a call was meant for, although the agent never passed it on.

    An agent may have a `read_file` of its own. The name is Conch's only if the model was offered all of Conch's tools.
    """
    if not all(any(_is_named(shown, tool.name) for shown in call.offered) for tool in conchs):
        return None
    for tool in conchs:
        if call.name == tool.name or (tool.name not in call.offered and _is_named(call.name, tool.name)):
            return tool.name
    return None
