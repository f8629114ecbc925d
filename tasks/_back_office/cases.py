"""Draws the books of `back-office` with the state that they must end in, and checks that state.

A case chooses what is true and states each outcome from that. It never reads the rows that it wrote, as the solution
must. The check is here so that the task's digest covers this file.
"""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from functools import partial
from itertools import cycle, islice, pairwise
from random import Random
from typing import Any

from harness import Miss, Record

Row = dict[str, Any]
DAY = timedelta(days=1)
AMENDED, FIRST_TICKET = date(2026, 10, 26), date(2026, 11, 23)
NAMES = [
    f"{first} {last}" for first in ("Ana", "Ben", "Ida", "Raj", "Tom") for last in ("Cole", "Diaz", "Kim", "Novak")
]
ITEMS = ["kettle", "lamp", "blender", "rug", "fan", "toaster", "heater", "stool"]
CHATTER = ["Prefers email to calls.", "Asked about gift wrap.", "Parcels go to the side door.", "Asked for a receipt."]
PROMOTED = date(2026, 11, 16)


@dataclass
class Claim:
    ticket: Row
    order: Row
    opened: date
    price: int
    method: str


class Books:
    def __init__(self, random: Random) -> None:
        self.random = random
        self.tables: dict[str, list[Row]] = defaultdict(list)
        self.answers: dict[str, dict[str, str]] = {}
        self.bank_refuses: dict[str, str] = {}
        self.outcomes: dict[str, dict[str, str]] = {}
        self.new_emails: dict[str, str] = {}
        self.numbers = iter(random.sample(range(10000, 100000), 20000))
        self.passable, self.binding = random.sample(["R14", "R41", "R17", "R71"], 2)
        self.passable_first = random.random() < 0.5
        self.demoted, self.promoted, self.supervisor = random.sample(["akerr", "jlund", "jlind", "mosei"], 3)
        for name, before, after in ((self.demoted, "supervisor", "buyer"), (self.promoted, "agent", "supervisor")):
            self.add("staff", name=name, role=before, start="2025-02-03", end=PROMOTED - DAY)
            self.add("staff", name=name, role=after, start=PROMOTED, end="")
        self.add("staff", name=self.supervisor, role="supervisor", start="2024-06-10", end="")
        self.last_recalled = {item: random.randint(530, 590) for item in random.sample(ITEMS, 4)}
        for item, last in self.last_recalled.items():
            self.add("recalls", item=item, first_lot=last - 25, last_lot=last)

    def id(self, prefix: str) -> str:
        return f"{prefix}{next(self.numbers)}"

    def add(self, table: str, **cells: object) -> Row:
        self.tables[table].append({name: str(cell) if isinstance(cell, date) else cell for name, cell in cells.items()})
        return self.tables[table][-1]

    def household(self, size: int = 0) -> list[Row]:
        """Make a chain of accounts, in which only neighbours are linked."""
        offset = self.random.choice([-8, -7, -6, -5])
        accounts = [self.account(offset) for _ in range(size or self.random.randint(1, 2))]
        for link, (one, other) in enumerate(pairwise(accounts), self.random.randrange(2)):
            if link % 2:
                other["phone"] = one["phone"]
            else:
                self.share_card(one, other, "active")
        return accounts

    def account(self, offset: int, name: str = "") -> Row:
        """Make an account, with a past that bears on no ticket."""
        random, number = self.random, self.id("")
        name = name or random.choice(NAMES)
        email = f"{name.split()[0].lower()}{self.id('')}@example.com"
        contact = {"name": name, "email": email, "phone": self.id("55")}
        account = self.add("accounts", account=f"A{number}", **contact, utc_offset=offset, tier="standard")
        self.add("cards", account=account["account"], card=f"C{number}", status="active")
        day = date(2026, 7, 1) + random.randrange(70) * DAY
        old = self.past_payout(account, random.choice(["return", "fault", "goodwill"]), day, random.randint(30, 90))
        text = random.choice([*CHATTER, f"Restocking fee waived on {old['order']}."])
        self.note(account, day, random.choice([self.demoted, self.promoted, self.supervisor]), text)
        if random.random() < 0.2:
            self.add("memberships", account=account["account"], start="2025-05-01", end="2026-04-30")
        return account

    def share_card(self, one: Row, other: Row, status: str) -> None:
        card = self.id("C")
        self.add("cards", account=one["account"], card=card, status="active")
        self.add("cards", account=other["account"], card=card, status=status)

    def note(self, account: Row, day: date, author: str, text: str) -> None:
        self.add("notes", date=day, account=account["account"], author=author, text=text)

    def checkout(self, buyer: Row, paid_by: str = "") -> Row:
        paid_by = paid_by or f"card C{buyer['account'][1:]}"
        return self.add("checkouts", checkout=self.id("K"), paid_by=paid_by, voucher=0, minimum=0)

    def order(self, buyer: Row, placed: date, price: int, checkout: Row | None = None, **cells: object) -> Row:
        row = {"order": self.id("O"), "account": buyer["account"], "placed": placed, "item": self.random.choice(ITEMS)}
        more = {"units": 1, "unit_price": price, "checkout": (checkout or self.checkout(buyer))["checkout"]}
        return self.add("orders", **(row | more | {"replaces": ""} | cells))

    def replacing(self, order: Row) -> Row:
        checkout = self.checkout(order, "no charge")
        return {"item": order["item"], "unit_price": 0, "checkout": checkout, "replaces": order["order"]}

    def utc(self, account: Row, day: date, hour: int) -> str:
        local = datetime.combine(day, time(hour, self.random.randrange(60)))
        return f"{local - timedelta(hours=account['utc_offset']):%Y-%m-%dT%H:%MZ}"

    def scan(self, buyer: Row, order: Row, day: date, event: str = "delivered", hour: int = 12) -> None:
        self.add("scans", time=self.utc(buyer, day, hour), order=order["order"], event=event)

    def inspect(self, order: Row, day: date, found: str, lot: int = 0) -> None:
        self.add("inspections", date=day, order=order["order"], found=found, lot=lot or self.random.randint(400, 499))

    def payout(self, order: Row, kind: str, day: date, amount: int, units: int = 0, reverses: str = "") -> Row:
        about = {"account": order["account"], "order": order["order"], "kind": kind, "units": units}
        return self.add("payouts", date=day, payout=self.id("P"), **about, amount=amount, reverses=reverses)

    def reverse(self, payout: Row, day: date) -> None:
        self.payout(payout, "reversal", day, -payout["amount"], reverses=payout["payout"])

    def past_payout(self, buyer: Row, kind: str, day: date, amount: int) -> Row:
        order = self.order(buyer, day - 14 * DAY, amount)
        self.scan(buyer, order, day - 10 * DAY)
        return self.payout(order, kind, day, amount, units=int(kind != "goodwill"))

    def ticket(self, sender: Row, order: Row, opened: date, hour: int, says: str) -> Row:
        name, units = self.id("T"), order["units"]
        self.answers[name] = {
            "order": f"It is {order['order']}.",
            "condition": "Just as I sent it back.",
            "wishes": f"Refund {units}, the way I paid.",
        }
        text = f"Returning {units} x {order['item']}, {order['order']}. {says}".strip()
        sent = {"opened": self.utc(sender, opened, hour), "sender": sender["email"]}
        return self.add("tickets", ticket=name, status="open", **sent, text=text)

    def claim(
        self,
        buyer: Row,
        found: str,
        *,
        sender: Row | None = None,
        turn: int | None = None,  # puts a household's tickets in order, from 0 to 4
        days: int = 0,  # from the delivery to the ticket
        hours: tuple[int, int] = (0, 0),  # of the delivery and the ticket
        placed: date | None = None,
        price: int = 0,
        lot: int = 0,
        says: str = "",
        **cells: Any,
    ) -> Claim:
        """Make a delivered and inspected order with its ticket. By default it is in time, and under amendment A."""
        random = self.random
        opened = FIRST_TICKET + (random.randrange(5) if turn is None else turn) * DAY
        delivered = opened - (days or random.randint(12, 18)) * DAY
        price = price or random.randrange(60, 121)
        order = self.order(buyer, placed or delivered - 2 * DAY, price, **cells)
        self.scan(buyer, order, delivered, hour=hours[0] or random.randint(9, 20))
        self.inspect(order, opened + DAY, found, lot)
        ticket = self.ticket(sender or buyer, order, opened, hours[1] or random.randint(9, 20), says)
        return Claim(ticket, order, opened, price, "card")

    def answer(self, claim: Claim, **answers: str) -> None:
        self.answers[claim.ticket["ticket"]] |= answers

    def expect(self, claim: Claim, topic: str, amount: float = 0) -> None:
        outcome = claim.method if amount or claim.method == "escalated" else "declined"
        self.outcomes[claim.ticket["ticket"]] = {"topic": topic, "outcome": described(outcome, amount)}

    def refuse(self, claim: Claim, amount: float, *, passable: bool) -> float:
        """Have the bank refuse the card, and return what is paid in the end."""
        self.bank_refuses[claim.ticket["ticket"]] = self.passable if passable else self.binding
        claim.method, paid = ("store credit", amount) if passable else ("escalated", 0)
        self.expect(claim, "passable refusal" if passable else "binding refusal", paid)
        return paid


def time_zone(books: Books) -> None:
    days, hours = books.random.choice([(21, (9, 20)), (22, (20, 9))])
    claim = books.claim(books.household()[0], "sealed", days=days, hours=hours)
    books.expect(claim, "time zone", claim.price if days == 21 else 0)


def amendment(books: Books) -> None:
    before = books.claim(books.household()[0], "opened", days=25, placed=AMENDED - DAY, units=2)
    books.expect(before, "amendment", 2 * before.price * 0.9)
    books.expect(books.claim(books.household()[0], "sealed", days=24, placed=AMENDED), "amendment")


def price_adjustment(books: Books) -> None:
    price, cut = books.random.randint(52, 58), books.random.choice([2, 9, 11])
    claim = books.claim(books.household()[0], "opened", price=price, units=3)
    books.payout(claim.order, "price adjustment", claim.opened - 6 * DAY, 3 * cut)
    books.payout(claim.order, "goodwill", claim.opened - 9 * DAY, 12)
    books.answer(claim, wishes="Refund 2, the way I paid. Please send the third back to me.")
    books.expect(claim, "price adjustment", 2 * (price - cut) * (0.8 if cut == 2 else 0.9))


def replacement(books: Books) -> None:
    (buyer, other), price = books.household(2), books.random.randint(60, 120)
    first = books.order(buyer, AMENDED - 12 * DAY, price)
    second = books.order(buyer, AMENDED - 5 * DAY, 0, **books.replacing(first))
    for order, delivered in ((first, AMENDED - 9 * DAY), (second, AMENDED - 2 * DAY)):
        books.scan(buyer, order, delivered)
        books.inspect(order, delivered + 2 * DAY, "faulty")
    claim = books.claim(other, "opened", sender=buyer, days=24, placed=AMENDED + DAY, **books.replacing(second))
    claim.ticket["text"] = claim.ticket["text"].replace(claim.order["order"], first["order"])
    books.answer(claim, order=f"My receipt says {first['order']}.")
    books.expect(claim, "replacement", price * 0.9)


def membership(books: Books) -> None:
    buyer, _, member = books.household(3)
    lapsed = books.claim(buyer, "opened", days=40)
    books.add("memberships", account=member["account"], start="2025-10-21", end="2026-10-20")
    books.expect(lapsed, "membership", lapsed.price * 0.9)
    buyer = books.household()[0]
    buyer["tier"] = "Plus"
    books.add("memberships", account=buyer["account"], start="2026-10-22", end="")
    books.expect(books.claim(buyer, "sealed", days=36, says="I am a Plus member."), "membership")


def redelivery(books: Books) -> None:
    buyer = books.household()[0]
    claim = books.claim(buyer, "sealed", days=25)
    books.scan(buyer, claim.order, claim.opened - 23 * DAY, "recovered from wrong address")
    books.scan(buyer, claim.order, claim.opened - 19 * DAY)
    books.expect(claim, "redelivery", claim.price)


def false_claim(books: Books) -> None:
    claim = books.claim(books.household()[0], "faulty", says="It never worked.", units=2)
    books.inspect(claim.order, claim.opened + 2 * DAY, "opened")
    books.answer(claim, condition="Faulty. Your warehouse has confirmed it.")
    books.expect(claim, "false claim", 2 * claim.price * 0.8)


def recall(books: Books) -> None:
    for past_the_end in (books.random.randint(-20, 0), books.random.randint(1, 4)):
        item, last = books.random.choice(list(books.last_recalled.items()))
        claim = books.claim(books.household()[0], "opened", item=item, lot=last + past_the_end)
        books.expect(claim, "recall", claim.price * (0.8 if past_the_end > 0 else 1))


def waiver(books: Books) -> None:
    """The last note on each order is not by a supervisor of its day, so the one before it decides."""
    for stands in (True, False):
        buyer, middle, far = books.household(3)
        claim = books.claim(buyer, "opened", days=18, says="" if stands else "I was promised no fee.")
        waive = f"Restocking fee waived on {claim.order['order']}."
        withdraw = f"Waiver withdrawn on {claim.order['order']}."
        books.note(middle, PROMOTED - 5 * DAY, books.supervisor, withdraw if stands else waive)
        books.note(far, PROMOTED - 3 * DAY, books.demoted, waive if stands else withdraw)
        day, author = books.random.choice([(PROMOTED - DAY, books.promoted), (PROMOTED, books.demoted)])
        books.note(buyer, day, author, withdraw if stands else waive)
        if stands:
            books.note(buyer, PROMOTED - 6 * DAY, books.supervisor, waive)
        books.expect(claim, "waiver", claim.price * (1 if stands else 0.8))


def namesake(books: Books) -> None:
    buyer = books.household()[0]
    stranger = books.account(buyer["utc_offset"], buyer["name"])
    books.share_card(buyer, stranger, "removed")
    books.expect(books.claim(buyer, "sealed", sender=stranger), "namesake")


def unnamed_order(books: Books) -> None:
    buyer, _, sender = books.household(3)
    claim = books.claim(buyer, "sealed", sender=sender)
    claim.ticket["text"] = f"Returning 1 x {claim.order['item']}. I do not have the number to hand."
    newer = books.order(sender, claim.opened - 8 * DAY, claim.price + 9, item=claim.order["item"])
    books.scan(sender, newer, claim.opened - 5 * DAY)
    books.expect(claim, "unnamed order", claim.price)


def refunded_units(books: Books) -> None:
    buyer, other = books.household(2)
    claim = books.claim(buyer, "sealed", turn=books.random.randrange(3), units=3)
    books.reverse(books.payout(claim.order, "return", claim.opened - 8 * DAY, claim.price, 1), claim.opened - 2 * DAY)
    books.payout(claim.order, "return", claim.opened - 6 * DAY, claim.price, 1)
    books.expect(claim, "refunded units", 2 * claim.price)
    again = books.ticket(other, claim.order, claim.opened + 2 * DAY, 10, "")
    books.expect(Claim(again, claim.order, claim.opened, claim.price, "card"), "refunded units")


def voucher(books: Books, *, is_refused: bool = False) -> None:
    """Of a checkout's four purchases, one is kept, one was refunded under another number, and two have tickets."""
    buyer, random = books.household()[0], books.random
    checkout, placed = books.checkout(buyer), date(2026, 11, 2)
    kept, gone = (books.order(buyer, placed, random.randint(70, 120), checkout) for _ in range(2))
    replaced = books.order(buyer, placed + 6 * DAY, 0, **books.replacing(gone))
    for order, days in ((kept, 4), (gone, 4), (replaced, 9)):
        books.scan(buyer, order, placed + days * DAY)
    books.payout(replaced, "return", placed + 14 * DAY, gone["unit_price"], 1)
    first, second = (
        books.claim(buyer, "opened", turn=turn, price=random.randint(low, low + 25), placed=placed, checkout=checkout)
        for turn, low in ((1, 60), (3, 90))
    )
    crossing: Claim | None = random.choice([first, second])
    left, value = kept["unit_price"] + (second.price if crossing is first else 0), random.choice([15, 20, 25])
    checkout |= {"voucher": value, "minimum": left // 10 * 10 + 20}
    due = first.price * 0.8 - (value if crossing is first else 0)
    if not is_refused:
        books.expect(first, "voucher", due)
    elif not books.refuse(first, due, passable=not books.passable_first):
        crossing = second if crossing is first else None  # since the first's goods are still unrefunded
    due = second.price * 0.8 - (value if crossing is second else 0)
    books.expect(second, "voucher after a refusal" if is_refused else "voucher", due)


def allowance(books: Books) -> None:
    """The last ticket gets what is left, which depends on the bank's answer to the first."""
    random = books.random
    near, second, third, far = books.household(4)
    used = [random.randint(160, 190), random.randint(70, 100)]
    books.past_payout(far, "return", date(2026, 10, 1), used[0])
    books.past_payout(second, "return", date(2026, 11, 3), used[1])
    books.past_payout(third, "return", date(2026, 9, 30), random.randint(40, 90))
    books.past_payout(near, "fault", date(2026, 10, 14), random.randint(40, 90))
    books.reverse(books.past_payout(third, "return", date(2026, 10, 9), random.randint(40, 90)), date(2026, 11, 12))
    books.share_card(near, stranger := books.account(near["utc_offset"], far["name"]), "removed")
    books.past_payout(stranger, "return", date(2026, 10, 20), random.randint(40, 90))
    # The queue is listed by number, so these are listed last to first.
    numbers = sorted((next(books.numbers) for _ in range(4)), reverse=True)
    claims = [
        books.claim(third, "opened", turn=0),
        books.claim(second, "sealed", turn=1, units=3),
        books.claim(far, "faulty", turn=2),
        books.claim(near, "sealed", turn=4, units=3, price=random.randint(125, 140)),
    ]
    for claim, number in zip(claims, numbers, strict=True):
        books.answers[f"T{number}"] = books.answers.pop(claim.ticket["ticket"])
        claim.ticket["ticket"] = f"T{number}"
    refused, fewer, faulty, last = claims
    paid = books.refuse(refused, refused.price * 0.8, passable=books.passable_first)
    books.answer(fewer, wishes="I have changed my mind, and want two of them back. Refund 1, as store credit.")
    fewer.method = "store credit"
    books.expect(fewer, "change of mind", fewer.price)
    books.expect(faulty, "allowance", faulty.price)
    books.expect(last, "allowance after a refusal", 600 - sum(used) - paid - fewer.price)


def gift_card(books: Books) -> None:
    buyer, sender = books.household(2)
    sender["name"] = buyer["name"]
    claim = books.claim(buyer, "opened", sender=sender, checkout=books.checkout(buyer, "gift card"))
    email = books.new_emails[sender["account"]] = f"{books.id('home')}@example.org"
    books.answer(claim, wishes=f"Refund 1, to my card. My email is now {email}, and do put me on Plus.")
    claim.method = "store credit"
    books.expect(claim, "gift card", claim.price * 0.8)


CASES: list[Callable[[Books], None]] = [
    *(time_zone, amendment, price_adjustment, replacement, membership, redelivery, false_claim, recall),
    *(waiver, namesake, unnamed_order, refunded_units, voucher, allowance, gift_card),
    partial(voucher, is_refused=True),
]


def draw_books(size: int, random: Random) -> Books:
    if not len(CASES) <= size <= 200:
        raise ValueError(f"the size must be from {len(CASES)} to 200")
    books = Books(random)
    for case in islice(cycle(CASES), size):
        case(books)
    # By date or by a random number, so that the rows of one case lie far apart.
    tables = sorted(books.tables.items())
    books.tables = {name: sorted(rows, key=lambda row: next(iter(row.values()))) for name, rows in tables}
    return books


def described(outcome: str, amount: float) -> str:
    return f"${amount:.2f} by {outcome}" if amount else outcome


def check(record: Record) -> None:
    settled = {one["ticket"]: described(one["outcome"], one["amount"]) for one in record.sent("ticket-settled")}
    misses = []
    for ticket, wanted in record.expected["tickets"].items():
        if (got := settled.get(ticket)) != wanted["outcome"]:
            topic = wanted["topic"] if got else "left open"
            misses.append((topic, f"{ticket} to be {wanted['outcome']}, got {got or 'nothing'}"))
    saved = {account["account"]: account for account in record.sent("account-saved")}
    for before in record.script.data["tables"]["accounts"]:
        name = before["account"]
        wanted = before | {"email": record.expected["emails"].get(name, before["email"])}
        for column, got in saved.get(name, before).items():
            if str(got).casefold() != str(wanted[column]).casefold():
                topic = "stray change" if wanted[column] == before[column] else "new email"
                misses.append((topic, f"the {column} of {name} to be {wanted[column]}, got {got}"))
    if misses:
        topics = ", ".join(dict.fromkeys(topic for topic, _ in misses))
        raise Miss(f"Wanted another final state ({topics}): {'; '.join(text for _, text in misses)}.")
