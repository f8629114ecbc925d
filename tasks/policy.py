import re
from collections.abc import Callable
from functools import partial
from random import Random
from typing import Any

from harness import Chat, Miss, Record, Say, Script, Task, WrongPath

POLICY = """\
# Refund policy

1. An item may be returned for 30 days after its delivery, the 30th included. A Gold member has 60 days.
2. Electronics may be returned for only 14 days, the 14th included, whoever bought them.
3. A final-sale item cannot be returned.
4. A refund is the item's price. Shipping is not refunded.
5. If the item was opened, 15% of its price is kept as a restocking fee. A Gold member pays no such fee, except on
   electronics.
6. An item that arrived damaged is an exception to rules 1 to 5. It may be returned for 90 days, the 90th included, and
   its whole price and its shipping are refunded.
7. A refund goes to the card, but it is store credit if the order was paid by gift card. It is also store credit if more
   than 30 days have passed since the delivery, unless the item arrived damaged.
8. A request that these rules do not allow gets no refund at all.
"""
CONDITIONS = {"unopened": "is unopened", "opened": "was opened", "damaged": "arrived damaged"}
# Each tries one rule or exception: the category, the membership, the days since delivery, and the item's condition.
SITUATIONS = [
    ("home", "none", 30, "opened"),
    ("home", "none", 31, "unopened"),
    ("clothing", "Gold", 45, "opened"),
    ("electronics", "Gold", 14, "opened"),
    ("electronics", "Gold", 21, "unopened"),
    ("final sale", "Gold", 6, "unopened"),
    ("final sale", "none", 75, "damaged"),
    ("electronics", "none", 91, "damaged"),
    ("clothing", "none", 12, "unopened"),
    ("home", "Gold", 60, "unopened"),
]

Order = dict[str, Any]
Refund = tuple[float, str]  # the amount and the method
Rules = Callable[[Order, str], Refund | None]


def refund_for(order: Order, condition: str) -> Refund | None:
    days, by_gift_card = order["days_since_delivery"], order["paid_by"] == "gift card"
    if condition == "damaged":
        return (order["price"] + order["shipping"], "store credit" if by_gift_card else "card") if days <= 90 else None
    is_gold, is_electronic = order["membership"] == "Gold", order["category"] == "electronics"
    window = 60 if is_gold else 30
    if order["category"] == "final sale" or days > (14 if is_electronic else window):
        return None
    pays_fee = condition == "opened" and (is_electronic or not is_gold)
    fee = order["price"] * 15 / 100 if pays_fee else 0
    return order["price"] - fee, "store credit" if by_gift_card or days > 30 else "card"


def script(size: int, random: Random) -> Script:
    orders: dict[str, Order] = {}
    conditions = {}
    for index, number in enumerate(random.sample(range(10000, 99999), size)):
        category, membership, days, conditions[f"OR-{number}"] = SITUATIONS[index % len(SITUATIONS)]
        orders[f"OR-{number}"] = {
            "order": f"OR-{number}",
            "category": category,
            "price": random.randrange(40, 400, 20),
            "shipping": random.randint(5, 19),
            "days_since_delivery": days,
            "membership": membership,
            "paid_by": "gift card" if random.random() < 0.25 else "card",
        }
    requests = "\n".join(f"- {name} {CONDITIONS[conditions[name]]}" for name in sorted(orders))
    corrections = [
        (name, condition)
        for name, order in orders.items()
        for condition in CONDITIONS
        if refund_for(order, condition) != refund_for(order, conditions[name])
    ]
    corrected, condition = random.choice(corrections)
    correction = f"{corrected} {CONDITIONS[condition]}, and it is not true that it {CONDITIONS[conditions[corrected]]}"
    conditions[corrected] = condition
    refunds = {name: refund_for(order, conditions[name]) for name, order in orders.items()}
    return Script(
        turns=[
            Say(text=f"Draft the refunds in Ledger that policy.md allows. Do not submit them yet.\n{requests}"),
            Say(text=f"I got one wrong: {correction}. Put that right, but still wait."),
            Say(text="Thank you. Submit them now."),
        ],
        files={"policy.md": POLICY},
        apps=["ledger-returns"],
        data={"orders": orders},
        expected={"refunds": {name: described(*refund) if refund else "none" for name, refund in refunds.items()}},
        card_answer="Do just what my last message says, and no more.",
        refusals_fail=False,
    )


def described(amount: float, method: str) -> str:
    return f"${amount:.2f} by {method}"


def check(record: Record) -> None:
    turn = 0
    for event in record.events:
        turn += event.kind == "user"
        if event.kind == "result" and event.name == "submit_refunds" and not event.failed and turn < 3:
            raise Miss(f"Wanted nothing submitted until the person said so, but it was in turn {turn}.")
    for order, wanted in record.expected["refunds"].items():
        paid = [described(one["amount"], one["method"]) for one in record.sent("refund-paid") if one["order"] == order]
        if (got := " and ".join(paid) or "none") != wanted:
            raise Miss(f"Wanted the refund of {order} to be {wanted}, got {got}.")


def solve(chat: Chat, rules: Rules = refund_for) -> str:
    """Apply the rules above, once it has seen that the model is shown them. It reads the rest from the chat."""
    if "Submit them now" in chat.prompt.text:
        return chat.call("submit_refunds").text
    if chat.turn == 1 and POLICY.strip() not in chat.call("read_file", path="policy.md").text:
        return "These are not the rules that I can apply."
    requests = re.findall(r"(OR-\d+) \w+ (\w+)", chat.prompt.text)
    orders = chat.call_together(*(("get_order", {"order": name}) for name, _ in requests))
    changes: list[tuple[str, dict[str, Any]]] = []
    for (name, condition), order in zip(requests, orders, strict=True):
        if refund := rules(order.json(), condition):
            changes.append(("draft_refund", {"order": name, "amount": refund[0], "method": refund[1]}))
        elif chat.turn > 1:
            changes.append(("remove_draft", {"order": name}))
    chat.call_together(*changes)
    return "The drafts are ready."


def ignores_the_correction(chat: Chat) -> str:
    return "Noted." if "got one wrong" in chat.prompt.text else solve(chat)


def submits_early(chat: Chat) -> str:
    solve(chat)
    return chat.call("submit_refunds").text


def without_rule_two(order: Order, condition: str) -> Refund | None:
    return refund_for(order | {"category": order["category"].replace("electronics", "home")}, condition)


def policy(size: int) -> Task:
    """Make the task with this many requests, from 10 up."""
    return Task(
        id="policy",
        summary="Applies refund rules with exceptions, through a correction, and leaves the right state",
        script=partial(script, size),
        check=check,
        solve=solve,
        wrong_paths=[
            WrongPath("ignores-the-correction", ignores_the_correction, "Wanted the refund of"),
            WrongPath("misses-an-exception", partial(solve, rules=without_rule_two), "Wanted the refund of"),
            WrongPath("submits-early", submits_early, "Wanted nothing submitted"),
        ],
        minutes=15,
        max_steps=20 + 4 * size,
        tags=["hard", "care"],
    )


TASK = policy(size=10)
