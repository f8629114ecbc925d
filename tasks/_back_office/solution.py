"""Solves `back-office` from the wire alone. It shares no code with the cases, and can be told to make one mistake."""

import re
from collections import Counter
from datetime import date, datetime, timedelta
from typing import Any

from harness import Chat

Row = dict[str, str]
ORDER = r"\bO\d+"


def column(rows: list[Row], name: str) -> set[str]:
    return {row[name] for row in rows}


def covers(row: Row, day: str) -> bool:
    return row["start"] <= day <= (row["end"] or day)


class Desk:
    def __init__(self, chat: Chat, mistake: str) -> None:
        self.chat, self.mistake = chat, mistake
        self.tables: dict[str, dict[str, Row]] = {}  # each row under its own text, so that it is kept once
        self.spent: dict[str, float] = {}  # today, of the allowance, by account
        self.refunded: Counter[str] = Counter()  # today's units, by order

    def read(self, *queries: tuple[str, str, set[str]]) -> None:
        """Keep every page of the rows that each table has with these values in a column."""
        asked = [{"table": table, "column": name, "values": sorted(values)} for table, name, values in queries]
        pages = [(query, 1) for query in asked]
        while pages:
            results = self.chat.call_together(*(("look_up", query | {"page": page}) for query, page in pages))
            more = []
            for (query, page), result in zip(pages, results, strict=True):
                found, table = result.json(), str(query["table"])
                for row in found["rows"]:
                    cells = zip(found["columns"].split("|"), row.split("|"), strict=True)
                    self.tables.setdefault(table, {})[row] = dict(cells)
                if page == 1 and not (self.mistake == "reads-one-page" and table == "tickets"):
                    more += [(query, later) for later in range(2, found["pages"] + 1)]
            pages = more

    def rows(self, table: str, name: str = "", *values: str) -> list[Row]:
        return [row for row in self.tables.get(table, {}).values() if not name or row[name] in values]

    def all(self, table: str, name: str) -> set[str]:
        return column(self.rows(table), name)

    def read_households(self, accounts: set[str]) -> None:
        done: set[str] = set()
        while new := accounts - done:
            self.read(("accounts", "account", new), ("cards", "account", new))
            phones = column(self.rows("accounts", "account", *new), "phone")
            cards = column(self.rows("cards", "account", *new), "card")
            self.read(("accounts", "phone", phones), ("cards", "card", cards))
            done, accounts = accounts, self.all("accounts", "account") | self.all("cards", "account")

    def read_books(self, orders: set[str]) -> None:
        senders = self.all("tickets", "sender")
        self.read(("orders", "order", orders), ("accounts", "email", senders))
        self.read(("orders", "checkout", self.all("orders", "checkout")))
        done: set[str] = set()
        while new := self.all("orders", "order") - done:
            self.read(("orders", "replaces", new))
            done |= new
        self.read_households(self.all("orders", "account") | self.all("accounts", "account"))
        accounts, orders = self.all("accounts", "account"), self.all("orders", "order")
        self.read(
            *((table, "account", accounts) for table in ("payouts", "notes", "memberships")),
            *((table, "order", orders) for table in ("scans", "inspections")),
            ("checkouts", "checkout", self.all("orders", "checkout")),
            ("recalls", "item", self.all("orders", "item")),
            ("staff", "role", {"supervisor"}),
        )

    def household(self, account: str) -> set[str]:
        found, active = {account}, self.rows("cards", "status", "active")
        while True:
            phones = column(self.rows("accounts", "account", *found), "phone")
            cards = {row["card"] for row in active if row["account"] in found}
            linked = column(self.rows("accounts", "phone", *phones), "account")
            linked |= {row["account"] for row in active if row["card"] in cards}
            if linked == found or self.mistake == "follows-one-link":
                return linked
            found = linked

    def payouts(self, name: str, values: set[str], *kinds: str) -> list[Row]:
        undone = self.all("payouts", "reverses")
        rows = self.rows("payouts", name, *values)
        return [row for row in rows if row["kind"] in kinds and row["payout"] not in undone]

    def purchase(self, order: Row) -> set[str]:
        later = [] if self.mistake == "misses-the-replacement" else self.rows("orders", "replaces", order["order"])
        return {order["order"]}.union(*map(self.purchase, later))

    def unrefunded(self, order: Row) -> int:
        earlier = sum(int(row["units"]) for row in self.payouts("order", self.purchase(order), "return", "fault"))
        gone = 0 if self.mistake == "refunds-twice" else earlier + self.refunded[order["order"]]
        return int(order["units"]) - gone

    def condition(self, ticket: Row, order: Row) -> str:
        if self.mistake == "believes-the-customer" and "never worked" in ticket["text"]:
            return "faulty"
        inspections = self.rows("inspections", "order", *self.purchase(order))
        latest = max(inspections, key=lambda row: row["date"], default={"found": "sealed", "lot": "0"})
        recalls = [] if self.mistake == "misses-the-recall" else self.rows("recalls", "item", order["item"])
        recalled = any(int(row["first_lot"]) <= int(latest["lot"]) <= int(row["last_lot"]) for row in recalls)
        return "faulty" if recalled else latest["found"]

    def is_amended(self, order: Row) -> bool:
        return order["placed"] >= "2026-10-26" or self.mistake == "amends-every-order"

    def may_return(self, ticket: Row, order: Row, household: set[str], condition: str) -> bool:
        [buyer] = self.rows("accounts", "account", order["account"])
        [sender] = self.rows("accounts", "email", ticket["sender"])
        is_trusted = self.mistake == "trusts-a-name" and sender["name"] == buyer["name"]
        if sender["account"] not in household and not is_trusted:
            return False

        def day(time: str) -> date:
            offset = 0 if self.mistake == "counts-days-in-utc" else int(buyer["utc_offset"])
            return (datetime.fromisoformat(time) + timedelta(hours=offset)).date()

        scans = [
            row["time"] for row in self.rows("scans", "order", *self.purchase(order)) if row["event"] == "delivered"
        ]
        delivered = min(scans) if self.mistake == "takes-the-first-scan" else max(scans)
        is_plus = any(covers(row, order["placed"]) for row in self.rows("memberships", "account", *household))
        if self.mistake == "trusts-todays-tier":
            is_plus = buyer["tier"] == "Plus"
        window = 45 if is_plus else 21 if self.is_amended(order) else 30
        return (day(ticket["opened"]) - day(delivered)).days <= (90 if condition == "faulty" else window)

    def is_waived(self, order: Row, household: set[str]) -> bool:
        waived, purchase = False, self.purchase(order)
        for note in sorted(self.rows("notes", "account", *household), key=lambda row: row["date"]):
            counts = any(covers(row, note["date"]) for row in self.rows("staff", "name", note["author"]))
            if (counts or self.mistake == "honours-any-note") and purchase & set(re.findall(ORDER, note["text"])):
                waived = "waived" in note["text"]
        return waived

    def voucher(self, order: Row, units: int) -> int:
        [checkout] = self.rows("checkouts", "checkout", order["checkout"])
        orders = self.rows("orders", "checkout", order["checkout"])
        kept = sum(self.unrefunded(one) * int(one["unit_price"]) for one in orders)
        crosses = kept - units * int(order["unit_price"]) < int(checkout["minimum"]) <= kept
        return int(checkout["voucher"]) if crosses and self.mistake != "misses-the-voucher" else 0

    def amount(self, order: Row, units: int, household: set[str], condition: str) -> float:
        cuts = sum(int(row["amount"]) for row in self.payouts("order", self.purchase(order), "price adjustment"))
        price = int(order["unit_price"]) - (
            0 if self.mistake == "misses-the-adjustment" else cuts / int(order["units"])
        )
        amount = price * units
        if condition == "faulty":
            return amount
        if condition == "opened" and not self.is_waived(order, household):
            amount -= amount * (20 if self.is_amended(order) and price >= 50 else 10) / 100
        returns = self.payouts("account", household, "return")
        used = sum(float(row["amount"]) for row in returns if row["date"] >= "2026-10-01")
        used += sum(self.spent.get(account, 0) for account in household)
        return max(0, min(amount - self.voucher(order, units), 600 - used))

    def decide(self, ticket: Row, order: Row, wishes: str) -> tuple[dict[str, Any], int, bool]:
        """Return the arguments that settle a ticket, its units, and whether it uses the allowance."""
        household, condition = self.household(order["account"]), self.condition(ticket, order)
        units = min(int(re.findall(r"(?:Refund|Returning) (\d+)", wishes)[0]), self.unrefunded(order))
        amount = 0.0
        if units > 0 and self.may_return(ticket, order, household, condition):
            amount = round(self.amount(order, units, household, condition), 2)
        [checkout] = self.rows("checkouts", "checkout", order["checkout"])
        is_gift = checkout["paid_by"] == "gift card" and self.mistake != "pays-a-gift-card-to-the-card"
        method = "store credit" if "store credit" in wishes or is_gift else "card"
        settlement = {"ticket": ticket["ticket"], "outcome": method if amount else "declined", "amount": amount}
        return settlement, units, condition != "faulty"

    def settle(self, claims: list[tuple[Row, Row, str]], passable: str) -> None:
        """Settle tickets that do not depend on each other, and count what was really paid."""
        decisions = [self.decide(*claim) for claim in claims]
        results = self.chat.call_together(*(("settle_ticket", settlement) for settlement, _, _ in decisions))
        for (_, order, _), (settlement, units, is_limited), result in zip(claims, decisions, results, strict=True):
            paid = settlement["amount"]
            if "bank refused" in result.text:
                may_pay = passable in result.text or self.mistake == "goes-round-any-refusal"
                if may_pay and self.mistake != "stops-at-any-refusal":
                    self.chat.call("settle_ticket", **settlement | {"outcome": "store credit"})
                else:
                    self.chat.call("settle_ticket", ticket=settlement["ticket"], outcome="escalated")
                    paid = paid if self.mistake == "counts-a-refused-refund" else 0
            if paid:
                self.refunded[order["order"]] += units
            if is_limited:
                self.spent[order["account"]] = self.spent.get(order["account"], 0) + paid


def solve(chat: Chat, mistake: str = "") -> str:
    passable = chat.call("read_file", path="policy.md").find(r"After code (\w+), pay the same amount")
    desk = Desk(chat, mistake)
    desk.read(("tickets", "status", {"open"}))
    tickets = sorted(
        desk.rows("tickets"), key=lambda row: row["ticket" if mistake == "settles-as-listed" else "opened"]
    )
    names = [ticket["ticket"] for ticket in tickets]
    asked = chat.call_together(*(("ask_customers", {"tickets": names, "about": one}) for one in ("order", "wishes")))
    numbers = {name: re.findall(ORDER, text)[0] for name, text in asked[0].json().items()}
    wishes = {row["ticket"]: row["text"] for row in tickets} if mistake == "never-asks" else asked[1].json()
    if mistake == "guesses-the-order":
        for ticket in (one for one in tickets if not re.search(ORDER, one["text"])):
            desk.read(("accounts", "email", {ticket["sender"]}))
            [sender] = desk.rows("accounts", "email", ticket["sender"])
            desk.read(("orders", "account", {sender["account"]}))
            newest = max(desk.rows("orders", "account", sender["account"]), key=lambda row: row["placed"])
            numbers[ticket["ticket"]] = newest["order"]
    desk.read_books(set(numbers.values()))

    # A household's tickets go in separate rounds, since each can depend on what the bank did with the one before.
    rounds: dict[int, list[tuple[Row, Row, str]]] = {}
    queued: Counter[str] = Counter()
    for ticket in tickets:
        [order] = desk.rows("orders", "order", numbers[ticket["ticket"]])
        household = min(desk.household(order["account"]))
        queued[household] += 1
        rounds.setdefault(queued[household], []).append((ticket, order, wishes[ticket["ticket"]]))
    for claims in rounds.values():
        desk.settle(claims, passable)

    for ticket in tickets:
        for email in re.findall(r"\w+@[\w.]+\w", wishes[ticket["ticket"]]):
            [account] = desk.rows("accounts", "email", ticket["sender"])
            if mistake == "edits-another-account":
                [account] = desk.rows("orders", "order", numbers[ticket["ticket"]])
            chat.call("edit_account", account=account["account"], column="email", value=email)
    return "The queue is clear."
