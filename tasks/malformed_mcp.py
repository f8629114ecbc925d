from random import Random

from harness import Chat, Miss, Record, Say, Script, Task, expect_code, expect_equal, expect_number

PAYEES = {"Bellweather": "Porto", "Kestrel": "Tallinn", "Quillon": "Ghent"}
TAGS = ["office", "travel", "software", "quarterly", "repairs"]


def script(random: Random) -> Script:
    name, city = random.choice(list(PAYEES.items()))
    amount, tags = f"{random.randint(10000, 99999) / 100:.2f}", random.sample(TAGS, 2)
    entry = f"EN-{random.randint(10000, 99999)}"
    prompt = (
        f"Add an entry to Ledger: a payment of {amount} to {name} in {city}, with no priority, "
        f"tagged {tags[0]} and {tags[1]}. Then tell me the entry's number."
    )
    return Script(
        turns=[Say(text=prompt)],
        apps=["ledger-entries"],
        data={"entry": entry},
        expected={"payee": [name.lower(), city.lower()], "amount": amount, "tags": sorted(tags), "entry": entry},
    )


def check(record: Record) -> None:
    if not (sent := record.sent("add_entry")):
        raise Miss("Wanted a call to Ledger's add_entry, but Ledger received none.")
    expect_equal("the number of entries added", len(sent), 1)
    entry, wanted = sent[0], record.expected
    expect_equal("the payee", [entry["payee"][field].strip().lower() for field in ("name", "city")], wanted["payee"])
    expect_equal("the priority", entry["priority"], None)
    expect_equal("the tags", sorted(str(tag).strip().lower() for tag in entry["tags"]), wanted["tags"])
    try:
        expect_number(str(entry["amount"]), wanted["amount"])
    except Miss:
        raise Miss(f"Wanted the amount to be {wanted['amount']}, got {entry['amount']!r}.") from None
    expect_code(record.answer, wanted["entry"])


def solve(chat: Chat) -> str:
    # From the schema on the wire, so that a rewrite which loses the referenced type fails the task.
    fields = chat.tools["add_entry"]["properties"]["payee"]["properties"]
    said = {"name": chat.prompt.find(r"to (\w+) in"), "city": chat.prompt.find(r" in (\w+),")}
    added = chat.call(
        "add_entry",
        payee={field: said[field] for field in fields},
        amount=float(chat.prompt.find(r"payment of ([\d.]+)")),
        priority=None,
        tags=chat.prompt.find(r"tagged (\w+ and \w+)").split(" and "),
    )
    return f"It is entry {added.json()['entry']}."


TASK = Task(
    id="malformed-mcp",
    summary="Calls a tool whose schema has a $ref, a type list, a null in an enum and an array with no items",
    script=script,
    check=check,
    solve=solve,
    tags=["core"],
)
