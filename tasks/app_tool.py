from decimal import Decimal
from random import Random

from harness import Chat, Miss, Record, Say, Script, Task, expect_number

CUSTOMERS = ["Brightwater", "Corvid", "Larkspur", "Northgate"]


def script(random: Random) -> Script:
    invoices = {
        customer: [
            {"invoice": f"INV-{number}", "amount": f"{random.randrange(20000, 60000, 25) / 100:.2f}"}
            for number in random.sample(range(100, 999), 3)
        ]
        for customer in CUSTOMERS
    }
    customer = random.choice(CUSTOMERS)
    return Script(
        turns=[Say(text=f"Look up the unpaid invoices of {customer} in Ledger. What do they add up to?")],
        apps=["ledger-invoices"],
        data={"invoices": invoices},
        expected={"invoices": invoices[customer]},
    )


def check(record: Record) -> None:
    if not record.sent("unpaid_invoices"):
        raise Miss("Wanted a call to Ledger's unpaid_invoices, but Ledger received none.")
    amounts = [Decimal(invoice["amount"]) for invoice in record.expected["invoices"]]
    numbers = [invoice["invoice"].removeprefix("INV-") for invoice in record.expected["invoices"]]
    expect_number(record.answer, str(sum(amounts)), working=[*amounts, *numbers])


def solve(chat: Chat) -> str:
    invoices = chat.call("unpaid_invoices", customer=chat.prompt.find(r"invoices of (\w+)")).json()
    return f"They add up to ${sum(Decimal(invoice['amount']) for invoice in invoices):,}."


TASK = Task(
    id="app-tool",
    summary="Calls Ledger's tool and adds up what it returns",
    script=script,
    check=check,
    solve=solve,
    smoke=True,
    tags=["core"],
)
