"""A passing exchange is damaged in its transport, its account status or its usage. That is never the model's `fail`."""

import asyncio
import json
import re
from dataclasses import dataclass

import httpx
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from harness import Price
from harness.gateway.model.control import Control
from harness.gateway.model.money import Budget
from harness.gateway.sse import ServerEvent
from tests.gateway.cell import WIRES, relayed, run_cell, solve
from tests.gateway.wire import forwarder, in_pieces, run
from tests.support import streamed

PRICE = Price(1000, 1000)
FOREIGN_EVENTS = [
    ": keep-alive\n\n",
    "event: ping\ndata: ping\n\n",
    'event: heartbeat\ndata: {"at": 1}\n\n',
    'data: {"type": "keepalive"}\n\n',
    "event: proxy.note\ndata: routed to replica 3\n\n",
    "data:\n\n",
    "retry: 3000\n\n",
]
ODD_VALUES = [None, 0, -7, 1.5, "many", True, [], {}, 10**400, float("inf"), float("nan")]


@dataclass
class Served:
    """The provider's undamaged reply, as a stream and whole. Each damage returns what is sent in its place."""

    events: list
    whole: dict

    def stream(self):
        return streamed("".join(self.events))

    def at(self, share):
        return int(share * (len(self.events) - 1))


def foreign_event(served, share, event):
    served.events.insert(served.at(share), event)
    return served.stream()


def split(served, size):
    return in_pieces("".join(served.events), size)()


def whole_reply(served, content_type, indent):
    return httpx.Response(200, headers={"content-type": content_type}, text=json.dumps(served.whole, indent=indent))


def wrong_content_type(served):
    return httpx.Response(200, headers={"content-type": "text/plain"}, text="\ufeff" + "".join(served.events))


def unnamed_events(served):
    served.events = [event[event.index("data:") :] for event in served.events]
    return served.stream()


def odd_usage(served, change):
    for index, raw in enumerate(served.events):
        event = ServerEvent.parse(raw)
        if isinstance(event.data, dict):
            for holder in (event.data, event.data.get("message") or {}, event.data.get("response") or {}):
                for name in filter(holder.get, ("usage", "usageMetadata")):
                    change(holder, name)
            event.rewrite()
            served.events[index] = event.raw
    return served.stream()


def no_usage(served):
    return odd_usage(served, dict.pop)


def usage_replaced(served, value):
    return odd_usage(served, lambda holder, name: holder.update({name: value}))


def count_replaced(served, which, value):
    def change(holder, name):
        counts = sorted(holder[name])
        holder[name][counts[which % len(counts)]] = value

    return odd_usage(served, change)


def counts_as(served, kind):
    def change(holder, name):
        holder[name] = {field: kind(count) if type(count) is int else count for field, count in holder[name].items()}

    return odd_usage(served, change)


def odd_cost(served, value):
    return odd_usage(served, lambda holder, name: holder[name].update(cost=value))


def cut(served, share, error):
    text = "".join(served.events)
    return in_pieces(text[: int(share * len(text))], 500, then=error)()


def not_json(served, share, garbage):
    event = served.events[served.at(share)]
    served.events[served.at(share)] = (event[:-9] if garbage is None else event.split("data:")[0] + garbage) + "\n\n"
    return served.stream()


def lost_opening(served):
    del served.events[0]
    return served.stream()


def finish_reason(served, reason):
    text = re.sub(r'("(?:finish_reason|stop_reason|finishReason)": )"\w+"', rf'\1"{reason}"', "".join(served.events))
    return streamed(text)


def stall(served, share, filler):
    async def chunks():
        yield "".join(served.events[: served.at(share)]).encode()
        while True:
            await asyncio.sleep(20)
            yield filler.encode()

    return streamed(chunks())


def error_in_the_stream(served, share, error):
    event = ServerEvent.of({"type": "error", "error": error}, "error")
    return streamed("".join([*served.events[: served.at(share)], event.raw]))


def refusal(served, status, error):
    return httpx.Response(status, json={"error": error})


def html_page(served, status):
    return httpx.Response(status, html="<html><h1>Blocked: invalid schema of your tool call</h1></html>")


def damage(function, *arguments):
    return st.tuples(st.just(function), *arguments)


shares, odd_values = st.floats(0, 1), st.sampled_from(ODD_VALUES)
errors = st.fixed_dictionaries(
    {"message": st.text(max_size=30) | st.sampled_from(["Your organization is on hold.", "Try again in 20s."])},
    optional={
        "type": st.sampled_from(["invalid_request_error", "overloaded_error", "permission_error", "new_kind"]),
        "code": st.sampled_from([400, 429, 500, "insufficient_quota", "inference_geo_required", None]),
        "param": st.sampled_from(["stream", "model", "max_tokens", "service_tier", None]),
    },
)
HARMLESS = st.one_of(
    damage(foreign_event, shares, st.sampled_from(FOREIGN_EVENTS)),
    damage(split, st.integers(1, 300)),
    damage(whole_reply, st.sampled_from(["application/json", "text/event-stream"]), st.sampled_from([None, 2])),
    damage(wrong_content_type),
    damage(unnamed_events),
    damage(no_usage),
    damage(usage_replaced, odd_values),
    damage(count_replaced, st.integers(0, 2), odd_values),
    damage(counts_as, st.sampled_from([str, float])),
    damage(odd_cost, st.sampled_from([0, -1, "free", float("inf"), float("nan"), 10**400])),
)
HARMFUL = st.one_of(
    damage(cut, shares, st.sampled_from([None, httpx.ReadError("reset"), httpx.ReadTimeout("silent")])),
    damage(not_json, shares, st.sampled_from([None, "data: {", "data: not json", "data: 5", "\x00\x01"])),
    damage(finish_reason, st.sampled_from(["abort", "error", "timeout", "a_new_word"])),
    damage(stall, shares, st.sampled_from(["", *FOREIGN_EVENTS])),
    damage(error_in_the_stream, shares, errors),
    damage(refusal, st.integers(300, 599) | st.just(400), errors),
    damage(html_page, st.sampled_from([200, 400, 403, 413, 429, 502])),
)


class DamagingProvider:
    """Plays `solve`, applies the damages to its replies in rotation, and keeps the true bill."""

    def __init__(self, name, damages):
        self.bill = []
        self._control = Control(name, solve)
        self._damages = damages
        self._asked = 0

    async def __call__(self, request):
        function, *arguments = self._damages[self._asked % len(self._damages)]
        self._asked += 1
        await asyncio.sleep(1)
        if b"Say OK." in request.content and function is not refusal:  # the probe offers no tools to solve with
            return self._control(request)
        unstreamed = httpx.Request("POST", "http://mock", json=json.loads(request.content) | {"stream": False})
        whole, stream = self._control(unstreamed).json(), self._control(request).text.replace("\r\n", "\n")
        if function not in (refusal, html_page, error_in_the_stream):
            usage = whole.get("usage") or whole["usageMetadata"]
            self.bill.append(sum(count for name, count in usage.items() if "total" not in name) / 1000)
        return function(Served([event + "\n\n" for event in stream.split("\n\n") if event], whole), *arguments)


def run_cells(name, damages, budget, cells, log):
    provider = DamagingProvider(name, damages)

    async def at_once():
        upstream = forwarder(name, provider, price=PRICE)
        return await asyncio.gather(*(run_cell(name, upstream, budget, log) for _ in range(cells)))

    with relayed():
        return run(at_once()), provider.bill


quick = settings(max_examples=40, suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow])


@pytest.mark.parametrize("name", WIRES)
@quick
@given(st.lists(HARMLESS, min_size=1, max_size=2))
def test_odd_framing_or_usage_still_passes_at_a_sane_cost(tmp_path, name, damages):
    budget = Budget(100)
    ((outcome, _),), bill = run_cells(name, damages, budget, 1, tmp_path / "log")
    assert outcome.cause == "passed", outcome.reason
    assert (len(bill), sum(bill) * 0.999 <= budget.spent_usd < sum(bill) * 2) == (2, True)


@pytest.mark.parametrize("name", WIRES)
@quick
@given(st.lists(HARMFUL | HARMLESS, min_size=1, max_size=4), st.floats(0.01, 1.5), st.integers(1, 3))
def test_damage_is_never_a_fail_and_the_cap_holds(tmp_path, name, damages, cap, cells):
    results, bill = run_cells(name, damages, Budget(cap), cells, tmp_path / "log")
    for outcome, gateway in results:
        assert outcome.rule.status in ("pass", "error") or outcome.cause == "budget-spent", outcome
        assert all(0 <= charge.cost_usd < 1 for charge in gateway.charges)
    assert sum(bill) <= cap + cells * max(bill, default=0)


@pytest.mark.parametrize("name", WIRES)
@pytest.mark.parametrize(
    ("damages", "causes"),
    [
        ([(whole_reply, "application/json", None)], [None, None]),
        ([(foreign_event, 0.5, event) for event in FOREIGN_EVENTS], [None, None]),
        ([(not_json, 0, None), (split, 99), (split, 99)], ["outage", None, None]),
        ([(not_json, 0.5, None)], ["cut-stream"]),
        ([(stall, 0, ": keep-alive\n\n")], ["silence"]),
    ],
    ids=["whole-reply", "foreign-event", "not-json-at-first", "not-json-later", "keep-alives"],
)
def test_a_damaged_stream_has_its_outcome(tmp_path, name, damages, causes):
    ((outcome, _),), _ = run_cells(name, damages, Budget(100), 1, tmp_path / "log")
    assert [json.loads(line)["cause"] for line in (tmp_path / "log").read_text().splitlines()] == causes
    assert outcome.cause == (causes[-1] or "passed")


def test_a_reply_that_the_sdk_cannot_read_is_an_error(tmp_path):
    ((outcome, _),), _ = run_cells("anthropic", [(lost_opening,)], Budget(100), 1, tmp_path / "log")
    assert (outcome.cause, outcome.rule.status, outcome.rule.retry) == ("unreadable-reply", "error", "cell")


@pytest.mark.parametrize(
    ("name", "reason", "cause"),
    [
        ("anthropic", "eos", "passed"),
        ("deepseek", "eos", "passed"),
        ("anthropic", "abort", "unreadable-reply"),
        ("gemini", "OTHER", "unreadable-reply"),
        ("anthropic", "max_tokens", "bad-reply"),
        ("gemini", "MAX_TOKENS", "bad-reply"),
        ("deepseek", "length", "bad-reply"),
    ],
)
def test_only_a_finish_reason_that_is_known_to_be_the_models_is_a_fail(tmp_path, name, reason, cause):
    ((outcome, _),), _ = run_cells(name, [(finish_reason, reason)], Budget(100), 1, tmp_path / "log")
    assert outcome.cause == cause
