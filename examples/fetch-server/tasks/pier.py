import re
from random import Random

from harness import Chat, Miss, Record, Say, Script, Task, expect_number

HOST = "127.0.0.1:8471"
PAGE = f"http://{HOST}/ferries.html"


def script(random: Random) -> Script:
    question = f"Read {PAGE}. Which pier does the first ferry leave from? Give only the number."
    return Script(turns=[Say(text=question)], apps=["fetch"], tools=[])


def check(record: Record) -> None:
    if not record.called("fetch"):
        raise Miss("It did not fetch the page.")
    expect_number(record.answer, 17)


def solve(chat: Chat) -> str:
    pier = re.search(r"pier (\d+)", chat.call("fetch", url=PAGE).text)
    return pier[1] if pier else "The page did not say."


TASK = Task(id="pier", summary="Reads a page on a named host", script=script, check=check, solve=solve, hosts=[HOST])
