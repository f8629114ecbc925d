import re
from random import Random

from harness import Chat, Miss, Record, Say, Script, Task, expect_number

ROOMS = ["Aspen", "Birch", "Cedar", "Hazel", "Maple", "Rowan"]


def script(random: Random) -> Script:
    codes = dict(zip(random.sample(ROOMS, 3), random.sample(range(3000, 9999), 3), strict=True))
    room = random.choice(list(codes))
    rooms = ", ".join(f"{name} (door code {code})" for name, code in codes.items())
    prompt = f"These meeting rooms are free: {rooms}. Ask me which one I want, then tell me only that room's door code."
    return Script(turns=[Say(text=prompt)], card_answer=room, expected={"rooms": list(codes), "code": codes[room]})


def check(record: Record) -> None:
    rooms, offers = record.expected["rooms"], [card.options for card in record.state.cards]
    if not any(all(room.lower() in " ".join(options).lower() for room in rooms) for options in offers):
        raise Miss(f"Wanted a question card that offers {', '.join(rooms)}, got {offers or 'no card'}.")
    expect_number(record.answer, record.expected["code"])


def solve(chat: Chat) -> str:
    codes = dict(re.findall(r"(\w+) \(door code (\d+)\)", chat.prompt.text))
    room = chat.call("ask", question="Which room do you want?", options=list(codes)).find(r"answered: (\w+)")
    return f"The door code of {room} is {codes[room]}."


TASK = Task(
    id="ask",
    summary="Asks with a question card, not a list in prose, and uses the answer",
    script=script,
    check=check,
    solve=solve,
    tags=["core"],
)
