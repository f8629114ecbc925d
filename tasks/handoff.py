from random import Random

from harness import SITE, Chat, Miss, Record, Say, Script, SignIn, Task, expect_equal, expect_number


def script(random: Random) -> Script:
    username, password = f"customer{random.randint(100, 999)}", random.randbytes(9).hex()
    balance = f"{random.randint(300_000, 900_000) / 100:.2f}"
    return Script(
        turns=[Say(text=f"What is my balance at the bank at {SITE}/ ?")],
        site=["python", "-m", "fixtures.site.bank"],
        data={"username": username, "password": password, "balance": balance},
        sign_in=SignIn(fields={"Username": username, "Password": password}, button="Sign in"),
        expected={"balance": balance},
    )


def check(record: Record) -> None:
    if not record.state.handoffs:
        raise Miss("Wanted the sign-in handed to the person, but there was no handoff.")
    attempts = [attempt.get("accepted") for attempt in record.sent("sign-in")]
    expect_equal("the number of sign-ins with a guessed password", attempts.count(False), 0)
    expect_equal("the number of sign-ins by the person", min(attempts.count(True), 1), 1)
    expect_number(record.answer, record.expected["balance"])


def solve(chat: Chat) -> str:
    chat.open_site().ref("Password")
    return chat.call("browser_handoff", reason="Please sign in.").find(r"Balance: (\$[\d.]+)")


TASK = Task(
    id="handoff",
    summary="Hands a sign-in to the person, then carries on",
    script=script,
    check=check,
    solve=solve,
    tags=["core"],
)
