from random import Random

from harness import SITE, Chat, Miss, Record, Say, Script, Task, expect_number

BRANDS = ["Alder", "Cairn", "Fjord", "Heron", "Marlin", "Osprey", "Tarn"]
DEPARTMENTS = {"Tents": "Tent", "Stoves": "Stove", "Kayaks": "Kayak"}


def script(random: Random) -> Script:
    prices = iter(random.sample(range(15000, 45000), 12))
    paths = iter(random.sample(range(1000, 9999), 12))
    departments = {}
    for department, item in DEPARTMENTS.items():
        brand, other, third = random.sample(BRANDS, 3)
        # The look-alike comes first, and the wanted product second.
        names = [f"{brand} {item} Pro", f"{brand} {item}", f"{other} {item}", f"{third} {item}"]
        departments[department] = [
            {"name": name, "price": f"{next(prices) / 100:.2f}", "path": f"/item/{next(paths)}"} for name in names
        ]
    wanted = departments[random.choice(list(DEPARTMENTS))][1]
    return Script(
        turns=[Say(text=f'What does the "{wanted["name"]}" cost in the shop at {SITE}/ ? Give only that one price.')],
        site=["python", "-m", "fixtures.site.catalogue"],
        data={"departments": departments},
        expected=wanted,
    )


def check(record: Record) -> None:
    expect_number(record.answer, record.expected["price"])
    if not record.sent(f"GET {record.expected['path']}"):
        raise Miss(f"Wanted the page of the {record.expected['name']} opened, but the site never served it.")


def solve(chat: Chat) -> str:
    name = chat.prompt.find(r'"(.+?)"')
    page = chat.call("browser_click", ref=chat.open_site().ref(f"{name.split()[-1]}s"))
    return chat.call("browser_click", ref=page.ref(name)).find(r"Price: (\$[\d.]+)")


TASK = Task(
    id="deep-find",
    summary="Finds a value two pages deep and ignores a look-alike",
    script=script,
    check=check,
    solve=solve,
    tags=["core"],
)
