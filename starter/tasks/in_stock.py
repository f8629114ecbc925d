from random import Random

from harness import Chat, Miss, Record, Say, Script, Task, expect_number


def script(random: Random) -> Script:
    item, count = random.choice([("bolts", 412), ("hinges", 275), ("washers", 638)])
    return Script(turns=[Say(text=f"How many {item} are in stock?")], apps=["stock"], expected={"count": count})


def check(record: Record) -> None:
    if not record.results("count_stock"):
        raise Miss("Wanted a call to count_stock, got none that worked.")
    expect_number(record.answer, record.expected["count"])


def solve(chat: Chat) -> str:
    return chat.call("count_stock", item=chat.prompt.find(r"many (\w+)")).text


TASK = Task(id="in-stock", summary="Looks up an item's stock", script=script, check=check, solve=solve, smoke=True)
