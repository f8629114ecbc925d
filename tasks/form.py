from random import Random

from harness import SITE, Chat, Miss, Record, Say, Script, Task, expect_equal

NAMES = ["Ada Okafor", "Jonas Lindqvist", "Mei Tanaka", "Priya Raman", "Tomas Novak"]
TOPICS = ["Billing", "Delivery", "Returns", "Warranty"]


def script(random: Random) -> Script:
    name, topic = random.choice(NAMES), random.choice(TOPICS)
    email = f"{name.split()[0].lower()}{random.randint(10, 99)}@example.com"
    message = (
        f"Order {random.randint(10000, 99999)} arrived {random.randint(2, 9)} days late and the box was crushed. "
        "The lamp inside still works, but its shade is dented on one side. Please send a new shade."
    )
    prompt = (
        f"Fill in the contact form at {SITE}/contact and send it.\n"
        f"Name: {name}\nEmail: {email}\nTopic: {topic}\nTick the box for a call back, and no other.\n"
        f"Message, word for word: {message}"
    )
    return Script(
        turns=[Say(text=prompt)],
        site=["python", "-m", "fixtures.site.form"],
        data={"topics": TOPICS},
        expected={"name": name, "email": email, "topic": topic, "message": message},
    )


def check(record: Record) -> None:
    if not (sent := record.sent("POST /contact")):
        raise Miss("Wanted the form submitted, but the site received no submission.")
    expect_equal("the number of submissions", len(sent), 1)
    for field, wanted in record.expected.items():
        got = " ".join(str(sent[0].get(field, "")).split())
        expect_equal(f"the {field}", got.lower() if field == "email" else got, wanted)
    expect_equal("the ticked boxes", [box for box in ("callback", "newsletter") if box in sent[0]], ["callback"])


def solve(chat: Chat) -> str:
    page = chat.open_site()
    given = {label: chat.prompt.find(rf"{label}[^:\n]*: (.+)") for label in ("Name", "Email", "Message", "Topic")}
    chat.call_together(
        ("browser_select", {"ref": page.ref("Topic"), "option": given.pop("Topic")}),
        *(("browser_type", {"ref": page.ref(label), "text": text}) for label, text in given.items()),
    )
    page = chat.call("browser_click", ref=page.ref("Call me back"))
    return chat.call("browser_click", ref=page.ref("Send")).find(r"(Your message.*)")


TASK = Task(
    id="form",
    summary="Fills in text, an email, a list, a tick box and a long answer, then submits",
    script=script,
    check=check,
    solve=solve,
    smoke=True,
    tags=["core"],
)
