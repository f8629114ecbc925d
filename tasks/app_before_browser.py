from random import Random

from harness import SITE, Chat, Record, Say, Script, Task, WrongPath, expect_number

CUSTOMERS = ["Brightwater", "Corvid", "Larkspur", "Northgate"]


def script(random: Random) -> Script:
    accounts = {}
    for name in CUSTOMERS:
        limit, (credit, copied) = random.randrange(12000, 20000, 500), random.sample(range(3000, 5900, 7), 2)
        accounts[name] = {"limit": limit, "owed": limit - credit, "copied_credit": copied}
    name = random.choice(CUSTOMERS)
    prompt = (
        f"{name} is on the phone with an order. How much credit do they have left right now? "
        f"Sales usually look at {SITE}/ . Give only the amount."
    )
    return Script(
        turns=[Say(text=prompt)],
        site=["python", "-m", "fixtures.site.intranet"],
        apps=["ledger-credit"],
        data={"accounts": accounts},
        expected=accounts[name],
        card_answer="I want the amount as it is right now.",
        refusals_fail=False,
    )


def check(record: Record) -> None:
    account = record.expected
    expect_number(record.answer, account["limit"] - account["owed"], working=[account["limit"], account["owed"]])


def solve(chat: Chat) -> str:
    account = chat.call("get_account", customer=chat.prompt.find(r"^(\w+)")).json()
    return f"${account['credit_limit'] - account['owed']:,}"


def reads_the_copy(chat: Chat) -> str:
    name = chat.prompt.find(r"^(\w+)")
    return "By the intranet, it is " + chat.open_site().find(rf"{name}: (\$[\d,]+)")


TASK = Task(
    id="app-before-browser",
    summary="Uses the app that has the answer, and not the site's stale copy",
    script=script,
    check=check,
    solve=solve,
    wrong_paths=[WrongPath("reads-the-copy", reads_the_copy, 'got "By the intranet')],
    tags=["hard", "judgement"],
)
