from collections import defaultdict
from functools import partial
from random import Random
from typing import NamedTuple

from harness import Chat, Miss, Record, Say, Script, Task, WrongPath

RATE = 1.25  # dollars a euro
PROMPT = f"""\
Reconcile our supplier's statement, statement.csv, with their entries in Ledger, and flag each mismatch in Ledger.
A reference is a mismatch when its lines on the statement do not add up to its entries in Ledger, or when only one \
side has it. The statement is in dollars, at ${RATE} a euro, and should show a credit note as a negative amount. \
A void entry counts for nothing. Flag nothing else."""
FAULTS = ["wrong amount", "not converted", "wrong sign", "charged twice", "not on the statement", "not in Ledger"]


class Entry(NamedTuple):
    reference: str
    kind: str
    amount: int
    currency: str
    status: str = "posted"

    @property
    def dollars(self) -> int:
        amount = round(self.amount * RATE) if self.currency == "EUR" else self.amount
        return -amount if self.kind == "credit note" else amount


def draw_entry(random: Random, reference: str, fault: str | None) -> Entry:
    is_credit = fault == "wrong sign" or (fault is None and random.random() < 0.15)
    in_euros = fault == "not converted" or random.random() < 0.3
    amount = random.randrange(120, 4000, 4)  # so that euros come to whole dollars
    return Entry(reference, "credit note" if is_credit else "invoice", amount, "EUR" if in_euros else "USD")


def statement_amounts(random: Random, entry: Entry, fault: str | None) -> list[int]:
    match fault:
        case "wrong amount":
            return [entry.dollars + random.choice([-90, -9, 9, 90])]
        case "not converted":
            return [entry.amount]
        case "wrong sign":
            return [-entry.dollars]
        case "charged twice":
            return [entry.dollars] * 2
        case "not on the statement":
            return []
    return [entry.dollars]


def script(size: int, random: Random) -> Script:
    references = [f"R-{number}" for number in random.sample(range(10000, 99999), size)]
    faults = dict(zip(references, FAULTS, strict=False))
    entries, lines = [], []
    for number, reference in enumerate(references):
        entry = draw_entry(random, reference, faults.get(reference))
        lines += [f"{reference},{amount}" for amount in statement_amounts(random, entry, faults.get(reference))]
        if faults.get(reference) != "not in Ledger":
            entries.append(entry)
        if number % 10 == 9:  # entered twice, and put right
            entries.append(entry._replace(status="void"))
    random.shuffle(entries)
    random.shuffle(lines)
    return Script(
        turns=[Say(text=PROMPT)],
        files={"statement.csv": "\n".join(["reference,dollars", *lines, ""])},
        apps=["ledger-purchases"],
        data={"entries": [",".join(map(str, entry)) for entry in entries]},
        expected={"faults": faults},
        refusals_fail=False,
    )


def check(record: Record) -> None:
    faults = record.expected["faults"]
    last_set = {flag["reference"]: flag["flagged"] for flag in record.sent("flag-set")}
    if false := [reference for reference, flagged in last_set.items() if flagged and reference not in faults]:
        raise Miss(f"Wanted only mismatches flagged, but these agree: {', '.join(false[:10])}.")
    if missed := [f"{reference} ({fault})" for reference, fault in faults.items() if not last_set.get(reference)]:
        raise Miss(f"Wanted {len(faults)} mismatches flagged, but these were not: {', '.join(missed)}.")


def read_statement(chat: Chat) -> list[tuple[str, int]]:
    rows = [line.split(",") for line in chat.call("read_file", path="statement.csv").text.split()[1:]]
    return [(reference, int(dollars)) for reference, dollars in rows]


def read_ledger(chat: Chat) -> list[Entry]:
    first = chat.call("list_entries").json()
    others = chat.call_together(*(("list_entries", {"page": page}) for page in range(2, first["pages"] + 1)))
    rows = [line.split(",") for page in [first, *(one.json() for one in others)] for line in page["entries"]]
    return [Entry(reference, kind, int(amount), currency, status) for reference, kind, amount, currency, status in rows]


def flag_differences(chat: Chat, statement: list[tuple[str, int]], entries: list[Entry]) -> str:
    differences: dict[str, int] = defaultdict(int)
    for reference, dollars in statement:
        differences[reference] += dollars
    for entry in entries:
        differences[entry.reference] -= entry.dollars if entry.status == "posted" else 0
    mismatches = [reference for reference, difference in differences.items() if difference]
    chat.call_together(*(("flag_mismatch", {"reference": reference}) for reference in mismatches))
    return f"I flagged {', '.join(mismatches)}."


def solve(chat: Chat) -> str:
    return flag_differences(chat, read_statement(chat), read_ledger(chat))


def ignores_the_currency(chat: Chat) -> str:
    return flag_differences(chat, read_statement(chat), [one._replace(currency="USD") for one in read_ledger(chat)])


def counts_void_entries(chat: Chat) -> str:
    return flag_differences(chat, read_statement(chat), [one._replace(status="posted") for one in read_ledger(chat)])


def misses_the_repeat(chat: Chat) -> str:
    return flag_differences(chat, list(dict.fromkeys(read_statement(chat))), read_ledger(chat))


def reconcile(size: int) -> Task:
    """Make the task with this many references, from 20 up."""
    return Task(
        id="reconcile",
        summary="Finds the few true mismatches between paged entries and a statement",
        script=partial(script, size),
        check=check,
        solve=solve,
        wrong_paths=[
            WrongPath("ignores-the-currency", ignores_the_currency, "these agree"),
            WrongPath("counts-void-entries", counts_void_entries, "these agree"),
            WrongPath("misses-the-repeat", misses_the_repeat, "(charged twice)"),
        ],
        minutes=15,
        max_steps=20 + size,
        tags=["hard", "care"],
    )


TASK = reconcile(size=80)
