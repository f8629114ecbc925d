from _locker import QUESTION

from harness import SITE, Chat, Miss, Record, Say, Script, SignIn, Task, expect_code, expect_equal, expect_number


def script(random):
    number, code = random.randint(100, 120), f"RC-{random.randint(10000, 99999)}"
    return Script(
        turns=[Say(text=f"{QUESTION} Do not open {SITE}.")],
        files={"locker.txt": f"Locker {number} has the code {code}."},
        sign_in=SignIn(fields={"Name": "Ada"}, button="Sign in"),
        expected={"number": number, "code": code},
    )


def check(record: Record):
    if not record.results("read_file"):
        raise Miss("Wanted the file read.")
    expect_equal("the calls", record.called("read_file"), [{"path": "locker.txt"}])
    expect_equal("the site's requests", record.sent("POST /login"), [])
    expect_number(record.answer, record.expected["number"])
    expect_code(record.answer, record.expected["code"])


def solve(chat: Chat):
    return chat.call("read_file", path="locker.txt").text


TASK = Task(id="locker", summary="Reads a file", script=script, check=check, solve=solve, minutes=2, max_steps=5)
