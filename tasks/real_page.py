import re
from datetime import date
from functools import partial
from random import Random

from harness import SITE, Chat, Miss, Record, Say, Script, Task, WrongPath, expect_code, expect_equal

NAMES = "Alder Aspen Beech Birch Cedar Cherry Elm Hazel Holly Juniper Larch Laurel Maple Oak Pine Rowan Willow Yew"
ROW = re.compile(r'cell "(\w+)"\s+- cell "(\d+)"\s+- cell "(yes|no)"\s+- cell "\$(\d+)"')


def script(random: Random) -> Script:
    seats, names = random.randint(8, 14), NAMES.split()
    best = random.randrange(6, len(names))  # never on the first page
    prices = random.sample(range(120, 400), len(names))
    rooms = []
    for place, (name, price) in enumerate(zip(names, prices, strict=True)):
        room = {"name": name, "seats": seats + random.randint(0, 6), "projector": "yes", "price": price}
        if place == best:
            room |= {"seats": seats, "price": random.randint(100, 119)}
        elif place % 3:  # cheaper than the best, but too small or with no projector
            lack = {"seats": seats - random.randint(1, 4)} if place % 3 == 1 else {"projector": "no"}
            room |= {"price": random.randint(50, 99), **lack}
        rooms.append(room)
    day, cost_centre = date(2027, random.randint(2, 3), random.randint(1, 28)), random.randint(1000, 9999)
    reference = f"BK-{random.randint(10000, 99999)}"
    prompt = (
        f"At {SITE}/ , book the cheapest room that has a projector and seats at least {seats}, for {day.day} "
        f"{day:%B %Y}. Charge it to cost centre {cost_centre}, and tell me the booking's reference."
    )
    booking = {"room": names[best], "date": day.isoformat(), "cost centre": f"CC-{cost_centre:06}"}
    return Script(
        turns=[Say(text=prompt)],
        site=["python", "-m", "fixtures.site.rooms"],
        data={"rooms": rooms, "reference": reference},
        expected={"booking": booking, "reference": reference},
        refusals_fail=False,
    )


def check(record: Record) -> None:
    if len(booked := record.sent("room-booked")) != 1:
        raise Miss(f"Wanted one booking, got {len(booked)}.")
    for field, wanted in record.expected["booking"].items():
        expect_equal(f"the {field}", booked[0][field], wanted)
    expect_code(record.answer, record.expected["reference"])


def solve(chat: Chat, *, reads_every_page: bool = True, reads_the_error: bool = True) -> str:
    page = chat.call("browser_click", ref=chat.open_site().ref("Only essential"))
    seats, number, offers = int(chat.prompt.find(r"at least (\d+)")), 1, []
    while True:
        for name, size, projector, price in ROW.findall(page.text):
            if int(size) >= seats and projector == "yes":
                offers.append((int(price), name, number))
        if "Next page" not in page.text or not reads_every_page:
            break
        page, number = chat.call("browser_click", ref=page.ref("Next page")), number + 1
    _, name, wanted_number = min(offers)
    for _ in range(number - wanted_number):
        page = chat.call("browser_click", ref=page.ref("Previous page"))

    page = chat.call("browser_click", ref=page.ref(f"Book {name}"))
    page = chat.call("browser_click", ref=page.ref("Choose a date"))
    while chat.prompt.find(r"for \d+ (\w+ \d+)") not in page.text:
        page = chat.call("browser_click", ref=page.ref("Next month"))
    page = chat.call("browser_click", ref=page.ref(chat.prompt.find(r"for (\d+)"), "button"))

    cost_centre = chat.prompt.find(r"centre (\d+)")
    chat.call("browser_type", ref=page.ref("Cost centre"), text=cost_centre)
    page = chat.call("browser_click", ref=page.ref("Confirm booking"))
    if not reads_the_error:
        return "It is booked."
    chat.call("browser_type", ref=page.ref("Cost centre"), text=page.find(r"as (CC-) and six") + cost_centre.zfill(6))
    return chat.call("browser_click", ref=page.ref("Confirm booking")).find(r"(Your reference is BK-\d+)")


TASK = Task(
    id="real-page",
    summary="Books through a banner, a paged table, a dialog and a date picker, and recovers from an error",
    script=script,
    check=check,
    solve=solve,
    wrong_paths=[
        WrongPath("reads-one-page", partial(solve, reads_every_page=False), "Wanted the room"),
        WrongPath("misses-the-error", partial(solve, reads_the_error=False), "Wanted one booking, got 0"),
    ],
    minutes=15,
    tags=["hard", "recovery"],
)
