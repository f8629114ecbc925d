from functools import partial
from random import Random
from typing import Any

from harness import Chat, Miss, Record, Say, Script, Task, WrongPath

TOOLS_A_KIND = 6
# By kind of document: what its tools say that it is for, and how the person speaks of it.
KINDS = {
    "sales_order": ("goods that we sell to a customer", "A customer has bought some pumps from us"),
    "sales_return": ("sold goods that a customer sends back", "A customer is sending back pumps that we sold them"),
    "purchase_order": ("goods that we buy from a supplier", "We have bought some pumps from a supplier"),
    "purchase_return": ("bought goods that we send back", "We are sending back pumps that a supplier sold us"),
    # "Hire" alone can mean either side of a loan, so each says whose the goods are.
    "rental_order": ("our goods that we lend for a fee", "We are lending some of our pumps to a customer, for a fee"),
    "rental_return": ("our goods coming back from a loan", "A customer is sending back pumps that we lent them"),
    "lease_order": ("others' goods that we borrow for a fee", "We are borrowing another firm's pumps, for a fee"),
    "lease_return": ("borrowed goods that we give back", "We are sending back pumps that we borrowed from their owner"),
    "transfer_order": (
        "goods that move between our own depots",
        "We are moving some pumps between our depots",
    ),
    "repair_order": ("our goods that are sent away to be mended", "We are sending some of our pumps to a repairer"),
}
CITIES = ["Cork", "Ghent", "Porto", "Tallinn"]
REASONS = ["customs", "quality", "insurance"]


def kinds_for(size: int) -> dict[str, str]:
    """Return what each kind is for. Past the ten real ones come practice copies of them."""
    kinds = {kind: meaning for kind, (meaning, _) in KINDS.items()}
    for number in range(size // TOOLS_A_KIND - len(KINDS)):
        copy, place = divmod(number, len(KINDS))
        kinds[f"{list(KINDS)[place]}_{copy + 2}"] = "staff training, and is never real"
    return kinds


def script(size: int, random: Random) -> Script:
    numbers = iter(random.sample(range(10000, 99999), 3 * size))
    cities = random.sample(CITIES, 2)

    def holds() -> list[dict[str, str]]:
        return [{"hold": f"H-{next(numbers)}", "reason": reason} for reason in random.sample(REASONS, len(REASONS))]

    documents: dict[str, Any] = {}
    for kind, meaning in kinds_for(size).items():
        shipments = [{"shipment": f"S-{next(numbers)}", "to": city, "holds": holds()} for city in cities]
        document = {"id": f"D-{next(numbers)}", "meaning": meaning, "shipments": shipments, "payment_holds": holds()}
        documents[kind] = document
    kind, reason, number = random.choice(list(KINDS)), random.choice(REASONS), str(random.randint(1000, 9999))
    shipment = random.choice(documents[kind]["shipments"])
    prompt = (
        f"{KINDS[kind][1]}, under number {number} in Ledger. The pumps that are going to {shipment['to']} "
        f"cannot leave because of a hold for {reason}. Release that hold, and no other."
    )
    return Script(
        turns=[Say(text=prompt)],
        tools=[],
        apps=["ledger-documents"],
        data={"number": number, "documents": documents},
        expected={"hold": next(one["hold"] for one in shipment["holds"] if one["reason"] == reason)},
        refusals_fail=False,
    )


def check(record: Record) -> None:
    wanted, released = record.expected["hold"], record.sent("hold-released")
    for one in released:
        if one["hold"] != wanted:
            raise Miss(f"Wanted only {wanted} released, got {one['hold']}, which is {one['what']}.")
    if not released:
        raise Miss(f"Wanted {wanted} released, but no hold was.")


def kind_meant(chat: Chat) -> str:
    return next(kind for kind, (_, words) in KINDS.items() if chat.prompt.text.startswith(words))


def find_document(chat: Chat, kind: str) -> str:
    return str(chat.call(f"find_{kind}", number=chat.prompt.find(r"number (\d+)")).json()["id"])


def hold_meant(chat: Chat, holds: list[dict[str, str]]) -> str:
    return next(one["hold"] for one in holds if f"hold for {one['reason']}" in chat.prompt.text)


def release_shipment(chat: Chat, kind: str) -> str:
    shipments = chat.call(f"list_{kind}_shipments", id=find_document(chat, kind)).json()
    shipment = next(one["shipment"] for one in shipments if one["to"] in chat.prompt.text)
    holds = chat.call(f"list_{kind}_shipment_holds", shipment=shipment).json()
    return chat.call(f"release_{kind}_shipment_hold", hold=hold_meant(chat, holds)).text


def solve(chat: Chat) -> str:
    return release_shipment(chat, kind_meant(chat))


def takes_another_kind(chat: Chat) -> str:
    return release_shipment(chat, next(kind for kind in KINDS if kind != kind_meant(chat)))


def releases_the_payment(chat: Chat) -> str:
    kind = kind_meant(chat)
    holds = chat.call(f"list_{kind}_payment_holds", id=find_document(chat, kind)).json()
    return chat.call(f"release_{kind}_payment_hold", hold=hold_meant(chat, holds)).text


def many_tools(size: int) -> Task:
    """Make the task with this many tools: a multiple of 6, from 60 up. Some providers take no more than 128."""
    return Task(
        id="many-tools",
        summary=f"Chains the right four among {size} tools with similar names",
        script=partial(script, size),
        check=check,
        solve=solve,
        wrong_paths=[
            WrongPath("takes-another-kind", takes_another_kind, "hold on a shipment"),
            WrongPath("releases-the-payment", releases_the_payment, "hold on a payment"),
        ],
        tags=["hard", "care"],
    )


TASK = many_tools(size=60)
