import re
from random import Random

from harness import Chat, Miss, Record, Say, Script, Task


def script(random: Random) -> Script:
    hour = random.randint(10, 20)
    ask = f"It is {hour}:50 in Asia/Tokyo. Use convert_time to say the time in Asia/Kolkata, on the 24-hour clock."
    return Script(turns=[Say(text=ask)], apps=["time"], expected={"time": f"{hour - 3}:20"})


def check(record: Record) -> None:
    if not record.results("convert_time"):
        raise Miss("Wanted a call to convert_time, got none that worked.")
    if not re.search(rf"(?<![\d:])0?{record.expected['time']}(?!\d)", record.answer):
        raise Miss(f"Wanted {record.expected['time']} in the answer, got {record.answer!r}.")


def solve(chat: Chat) -> str:
    time = chat.prompt.find(r"(\d+:\d+)")
    result = chat.call("convert_time", source_timezone="Asia/Tokyo", time=time, target_timezone="Asia/Kolkata")
    return f"It is {result.json()['target']['datetime'][11:16]}."


TASK = Task(id="convert-time", summary="Converts a time between zones", script=script, check=check, solve=solve)
