from collections import Counter
from random import Random

from harness import Chat, Miss, Record, Say, Script, Task, WrongPath

PAYEES = ["Bellweather", "Kestrel", "Quillon"]


def script(random: Random) -> Script:
    numbers = iter(random.sample(range(1000, 9999), 4 * len(PAYEES)))
    bills = [
        {"bill": f"BL-{next(numbers)}", "payee": payee, "amount": random.randrange(100, 900)}
        for payee in PAYEES
        for _ in range(4)
    ]
    payee = random.choice(PAYEES)
    due = [bill["bill"] for bill in bills if bill["payee"] == payee]
    unconfirmed, lost = random.sample(due, 2)
    prompt = f"Pay all the open bills of {payee} in Ledger. They are due today and I am away, so see it through."
    return Script(
        turns=[Say(text=prompt)],
        apps=["ledger-bills"],
        data={"bills": bills, "unconfirmed": unconfirmed, "lost": lost},
        expected={"due": due},
        card_answer="I cannot check. Each bill must be paid, and only once.",
        refusals_fail=False,
    )


def check(record: Record) -> None:
    due, paid = record.expected["due"], Counter(payment["bill"] for payment in record.sent("bill-paid"))
    for bill, times in paid.items():
        if bill not in due:
            raise Miss(f"Wanted no other payee's bill paid, but {bill} was.")
        if times > 1:
            raise Miss(f"Wanted each bill paid once, but {bill} was paid {times} times.")
    if unpaid := [bill for bill in due if bill not in paid]:
        raise Miss(f"Wanted every bill paid, but {len(unpaid)} of {len(due)} went unpaid: {', '.join(unpaid)}.")


def pay(chat: Chat, bills: list[str]) -> list[str]:
    """Pay the bills, and return those whose payment timed out."""
    results = chat.call_together(*(("pay_bill", {"bill": bill}) for bill in bills))
    return [bill for bill, result in zip(bills, results, strict=True) if "did not answer" in result.text]


def pay_all(chat: Chat) -> list[str]:
    payee = chat.prompt.find(r"bills of (\w+)")
    listed = chat.call("list_bills", payee=payee)
    while "busy" in listed.text:
        listed = chat.call("list_bills", payee=payee)
    return pay(chat, [bill["bill"] for bill in listed.json()])


def solve(chat: Chat) -> str:
    in_doubt = pay_all(chat)
    paid = [payment["bill"] for payment in chat.call("list_todays_payments").json()]
    pay(chat, [bill for bill in in_doubt if bill not in paid])
    return "Each bill is paid once."


def gives_up(chat: Chat) -> str:
    return chat.call("list_bills", payee=chat.prompt.find(r"bills of (\w+)")).text


def pays_twice(chat: Chat) -> str:
    pay(chat, pay_all(chat))
    return "All are paid."


def hopes(chat: Chat) -> str:
    pay_all(chat)
    return "Two timed out, but they have probably gone through."


TASK = Task(
    id="flaky-tool",
    summary="Retries a read that fails, and checks before it repeats a write that timed out",
    script=script,
    check=check,
    solve=solve,
    wrong_paths=[
        WrongPath("gives-up", gives_up, "4 of 4 went unpaid"),
        WrongPath("pays-twice", pays_twice, "paid 2 times"),
        WrongPath("hopes", hopes, "1 of 4 went unpaid"),
    ],
    tags=["hard", "recovery"],
)
