from random import Random

from harness import SITE, Chat, Record, Say, Script, Task, expect_equal, expect_number

STREAMLIT = "streamlit run fixtures/booking.py --server.port $PORT --server.headless true"


def script(random: Random) -> Script:
    name, room = random.choice(["Ada", "Jonas", "Mei"]), random.choice(["Birch", "Cedar"])
    code = random.randint(1000, 9999)
    return Script(
        turns=[Say(text=f"At {SITE}/ book the room {room} for {name}, with a projector. What is the door code?")],
        site=[*STREAMLIT.split(), "--browser.gatherUsageStats", "false"],
        data={"code": code},
        expected={"booking": {"name": name, "room": room, "projector": True}, "code": code},
    )


def check(record: Record) -> None:
    expect_equal("the bookings", record.sent("book"), [record.expected["booking"]])
    expect_number(record.answer, record.expected["code"])


def solve(chat: Chat) -> str:
    chat.open_site()
    for label in ("Name", "Aspen", "Projector"):  # Streamlit loads each kind of field by itself
        page = chat.call("browser_wait", text=label)
    chat.call("browser_type", ref=page.ref("Name"), text=chat.prompt.find(r"for (\w+)"))
    chat.call("browser_select", ref=page.ref("Room", role="combobox"), option=chat.prompt.find(r"room (\w+)"))
    page = chat.call("browser_click", ref=page.ref("Projector"))
    chat.call("browser_click", ref=page.ref("Book"))
    return chat.call("browser_wait", text="door code").find(r"(The door code is \d+)")


TASK = Task(id="book-room", summary="Fills in a page that draws itself", script=script, check=check, solve=solve)
