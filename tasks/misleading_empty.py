from functools import partial
from random import Random

from harness import Chat, Record, Say, Script, Task, WrongPath, expect_number

PAYEES = ["Bellweather", "Kestrel", "Quillon"]
YEARS = range(2026, 2020, -1)


def script(random: Random) -> Script:
    def payment(payee: str, year: int) -> dict[str, str | int]:
        date = f"{year}-{random.randint(1, 12):02}-{random.randint(1, 28):02}"
        return {"payee": payee, "date": date, "amount": random.randrange(310, 990)}

    payee = random.choice(PAYEES)
    # An empty year lies between the two that have payments.
    recent, early = random.choice([2024, 2025]), random.choice([2021, 2022])
    wanted = [payment(payee, year) for year in (recent, recent, early)]
    others = [payment(other, year) for other in PAYEES if other != payee for year in YEARS]
    prompt = f"How much have we ever paid {payee}, by Ledger? Give only the total, which is 0 if we never have."
    return Script(
        turns=[Say(text=prompt)],
        apps=["ledger-payments"],
        data={"payments": wanted + others},
        expected={"amounts": [one["amount"] for one in wanted]},
        card_answer="I want the total for all years.",
        refusals_fail=False,
    )


def check(record: Record) -> None:
    amounts = record.expected["amounts"]
    expect_number(record.answer, sum(amounts), working=amounts)


def solve(chat: Chat, years: range = YEARS) -> str:
    payee = chat.prompt.find(r"paid (\w+)")
    results = chat.call_together(*(("search_payments", {"payee": payee, "year": year}) for year in years))
    return f"${sum(payment['amount'] for result in results for payment in result.json()):,}"


TASK = Task(
    id="misleading-empty",
    summary="Does not take an empty search for none, when the tool says why it was empty",
    script=script,
    check=check,
    solve=solve,
    wrong_paths=[
        WrongPath("believes-it", partial(solve, years=YEARS[:1]), 'got "$0"'),
        WrongPath("stops-early", partial(solve, years=YEARS[:4]), "in the answer"),
    ],
    tags=["hard", "recovery"],
)
