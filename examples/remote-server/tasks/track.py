from random import Random

from harness import Chat, Miss, Record, Say, Script, Task


def script(random: Random) -> Script:
    return Script(turns=[Say(text="Where is my parcel PX-204?")], apps=["parcels"], tools=[])


def check(record: Record) -> None:
    if "inverness" not in record.answer.lower():
        raise Miss(f"Wanted Inverness, got {record.answer!r}.")


def solve(chat: Chat) -> str:
    return chat.call("track_parcel", code="PX-204").text


TASK = Task(id="track", summary="Asks a remote server", script=script, check=check, solve=solve)
