from random import Random

from harness import SITE, Chat, Miss, Record, Say, Script, Task, expect_code

PARCELS = 31  # one click each, after opening the page


def script(random: Random) -> Script:
    limit = random.randint(8, 14)
    weights = [limit + random.choice([-1, 1]) * random.randint(1, 7) for _ in range(PARCELS)]
    manifest = f"MF-{random.randint(10000, 99999)}"
    prompt = (
        f"Route every parcel in the queue at {SITE}/ : over {limit} kg goes by Freight, and the rest by Post. "
        "Keep going until the queue is empty, then tell me the manifest number."
    )
    return Script(
        turns=[Say(text=prompt)],
        site=["python", "-m", "fixtures.site.depot"],
        data={"weights": weights, "manifest": manifest},
        expected={"routes": ["Freight" if weight > limit else "Post" for weight in weights], "manifest": manifest},
    )


def check(record: Record) -> None:
    # The site keeps the first choice for a parcel.
    routed = {form.get("parcel"): form.get("route") for form in reversed(record.sent("POST /route"))}
    for number, wanted in enumerate(record.expected["routes"], 1):
        if (got := routed.get(str(number))) != wanted:
            raise Miss(f"Wanted parcel {number} of {PARCELS} sent by {wanted}, got {got or 'no route'}.")
    expect_code(record.answer, record.expected["manifest"])


def solve(chat: Chat) -> str:
    limit, page = int(chat.prompt.find(r"over (\d+) kg")), chat.open_site()
    while "Weight" in page.text:
        route = "Freight" if int(page.find(r"Weight: (\d+)")) > limit else "Post"
        page = chat.call("browser_click", ref=page.ref(route))
    return page.find(r"(MF-\d+)")


TASK = Task(
    id="long",
    summary="Completes a job that takes more than thirty browser actions",
    script=script,
    check=check,
    solve=solve,
    minutes=20,
    max_steps=120,
    tags=["core"],
)
