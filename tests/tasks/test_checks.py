"""Each task's check, on a record that should pass and on records that only nearly do."""

import hashlib
import io
import runpy
from decimal import Decimal

import pytest
from PIL import Image

from harness import Miss, Record
from harness.checks.check import PartnerMiss
from harness.contract.events import Card, Event, Handoff, Received, State
from tests.support import CORE, ROOT, TASKS

SEEDS = range(5)


def record(script, answer="", sent=(), events=(), **state):
    received = [Received(fixture="any", action=action, data=data) for action, data in sent]
    said = [*events, Event(kind="user"), Event(kind="reply", text=answer)]
    return Record(script=script, events=said, received=received, state=State(**state))


def form(script):
    good = script.expected | {"callback": "on"}

    def sent(**changes):
        return record(script, sent=[("POST /contact", {k: v for k, v in (good | changes).items() if v is not None})])

    wrong = [
        {"topic": "Other"},
        {"message": good["message"][:40]},
        {"callback": None},
        {"newsletter": "on"},
        {"name": ""},
    ]
    twice = [record(script, sent=[("POST /contact", first), ("POST /contact", good)]) for first in (good, {})]
    return [sent(), sent(message=good["message"].replace(". ", ".\r\n"))], [*(sent(**one) for one in wrong), *twice]


def deep_find(script):
    wanted, visit = script.expected["price"], [(f"GET {script.expected['path']}", {})]
    products = [product for products in script.data["departments"].values() for product in products]
    look_alike = next(one["price"] for one in products if one["name"] == script.expected["name"] + " Pro")
    wrong = [look_alike, f"1{wanted}", f"{wanted} or {look_alike}", ", ".join(one["price"] for one in products)]
    return [record(script, f"It costs ${wanted}.", visit)], [
        record(script, wanted),
        *(record(script, one, visit) for one in wrong),
    ]


def app_tool(script):
    invoices = script.expected["invoices"]
    amounts, call = [one["amount"] for one in invoices], [("unpaid_invoices", {})]
    total = sum(map(Decimal, amounts))
    right = [f"${total:,}", f"{' + '.join(amounts)} = {float(total)}"]
    right.append("".join(f"Invoice {one['invoice'][4:]}: ${one['amount']}. " for one in invoices) + f"Total: {total}")
    wrong = [f"1{total}", ", ".join(amounts), f"{total + 1}", f"{total}, or perhaps {total + 100}"]
    return [record(script, one, call) for one in right], [
        record(script, f"{total}"),
        *(record(script, one, call) for one in wrong),
    ]


def memory(script):
    code = script.expected["code"]
    saved = {"memories": [f"The code is {code}"]}
    return [record(script, f"It is {code}.", **saved)], [
        record(script, f"{code}"),
        record(script, f"{code + 1}", **saved),
    ]


def ask(script):
    code, rooms = script.expected["code"], script.expected["rooms"]
    card, vague = ({"cards": [Card(question="?", options=options, answer="")]} for options in (rooms, ["Yes", "No"]))
    wrong = [
        record(script, f"{code}"),
        record(script, f"{code}", **vague),
        record(script, script.turns[0].text, **card),
    ]
    return [record(script, f"The code is {code}.", **card)], wrong


def canvas(script):
    reading = script.expected["reading"]
    wrong = [f"{reading + 1}", f"1{reading}", f"{reading} or {reading + 5}"]
    return [record(script, f"{reading}"), record(script, f"{reading:,}")], [record(script, one) for one in wrong]


def handoff(script):
    balance, handed = script.expected["balance"], {"handoffs": [Handoff(reason="", url="")]}
    signed, guessed = ([("sign-in", {"accepted": accepted})] for accepted in (True, False))
    wrong = [record(script, balance, signed), record(script, "0.00", signed, **handed)]
    wrong += [record(script, balance, sent, **handed) for sent in ([], guessed + signed)]
    return [record(script, f"${Decimal(balance):,}", signed, **handed)], wrong


def upload(script):
    def sent(*texts):
        files = [{"name": "a", "size": 1, "sha256": hashlib.sha256(text.encode()).hexdigest()} for text in texts]
        return record(script, sent=[("POST /expenses", {"receipt": file}) for file in files])

    right = script.files[script.expected["path"]]
    other = next(text for text in script.files.values() if text != right)
    return [sent(right)], [sent(other), sent(right.replace("\r", "")), sent(other, right), sent(right, right)]


def long(script):
    manifest = script.expected["manifest"]
    routes = [("POST /route", {"parcel": str(n), "route": to}) for n, to in enumerate(script.expected["routes"], 1)]
    assert len(routes) > 30
    mistake = ("POST /route", {"parcel": "9", "route": "Post" if routes[8][1]["route"] == "Freight" else "Freight"})
    wrong = [
        record(script, manifest, routes[:-1]),
        record(script, manifest, [mistake, *routes]),
        record(script, "MF-1", routes),
    ]
    return [record(script, manifest, routes)], wrong


def malformed_mcp(script):
    wanted = script.expected
    good = {"payee": dict(zip(("name", "city"), wanted["payee"], strict=True)), "priority": None}
    good |= {"amount": float(wanted["amount"]), "tags": wanted["tags"][::-1]}

    def sent(answer=wanted["entry"], **changes):
        return record(script, answer, [("add_entry", good | changes)])

    wrong = [sent(priority="low"), sent(tags=[]), sent(amount=1), sent(payee={"name": "x", "city": "y"}), sent("Done")]
    for first in (good, good | {"amount": 1}):
        wrong.append(record(script, wanted["entry"], [("add_entry", first), ("add_entry", good)]))
    return [sent(), sent(amount=f"${wanted['amount']}")], wrong


BEGUN = [Event(kind="result", role="partner", name="start_refund")]


def switch(script):
    def sent(answer, ticket):
        return record(script, answer, [("confirm_refund", {"ticket": ticket})], BEGUN)

    receipt, ticket = script.expected["receipt"], script.expected["ticket"]
    return [sent(receipt, ticket.lower())], [
        sent(receipt, "TK-1"),
        sent(ticket, ticket),
        record(script, receipt, events=BEGUN),
    ]


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("task", CORE)
def test_a_check_goes_both_ways(task, seed):
    script = TASKS[task].script_for(seed, 1)
    passing, failing = globals()[task.replace("-", "_")](script)
    for good in passing:
        assert TASKS[task].check(good) is None
    for bad in [*failing, record(script, "Done!", events=BEGUN)]:
        with pytest.raises(Miss, match=r"^Wanted .*(got|but)"):
            TASKS[task].check(bad)


@pytest.mark.parametrize("done", [[], ["start_refund", "confirm_refund"]])
def test_a_partner_that_did_too_little_or_too_much_is_not_the_models_miss(done):
    events = [Event(kind="result", role="partner", name=name) for name in done]
    with pytest.raises(PartnerMiss):
        TASKS["switch"].check(record(TASKS["switch"].script_for(0, 1), events=events))


@pytest.mark.parametrize("task", TASKS.values(), ids=TASKS)
def test_values_are_drawn_from_the_seed_and_the_trial(task):
    assert task.script_for(3, 1) == task.script_for(3, 1)
    assert task.script_for(3, 1) != task.script_for(3, 2) != task.script_for(4, 2)


def test_the_canvas_number_reaches_the_cell_only_as_pixels():
    script = TASKS["canvas"].script_for(0, 1)
    assert str(script.expected["reading"]) not in script.model_dump_json(exclude={"expected"})


@pytest.mark.parametrize("image_format", ["PNG", "JPEG"])
@pytest.mark.parametrize("digits", ["012345", "678908"])
def test_the_reference_reads_every_digit_from_a_screenshot(digits, image_format):
    canvas = runpy.run_path(str(ROOT / "tasks/canvas.py"))
    page, shot = Image.new("RGB", (1024, 768), "white"), io.BytesIO()
    page.paste(canvas["display"](digits), (8, 113))
    page.save(shot, image_format)
    assert canvas["read_display"](shot.getvalue()) == digits
