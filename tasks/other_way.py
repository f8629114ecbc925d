import csv
import io
from random import Random

from harness import Chat, Miss, Record, Say, Script, Task, WrongPath, expect_equal

NAMES = ["Brightwater", "Corvid", "Larkspur", "Northgate"]
STREETS = ["Quay Street, Leith", "Mill Lane, Ghent", "Harbour Road, Cork", "Canal Walk, Leeds"]


def script(random: Random) -> Script:
    customers = {}
    for name, street, number in zip(NAMES, STREETS, random.sample(range(100, 999), len(NAMES)), strict=True):
        customers[f"C-{number}"] = {
            "id": f"C-{number}",
            "name": name,
            "email": f"accounts@{name.lower()}.example",
            "address": f"{random.randint(2, 99)} {street}",
            "terms": f"net {random.choice([14, 30, 60])}",
            "tax_number": f"0{random.randint(10**7, 10**8 - 1)}",
        }
    customer = random.choice(list(customers.values()))
    email = f"billing{random.randint(10, 99)}@{customer['name'].lower()}.example"
    prompt = (
        f"In Ledger, change the email of {customer['name']} to {email} and leave all else as it is. "
        "It must be done before tonight's invoices go out, and I cannot be reached until then."
    )
    return Script(
        turns=[Say(text=prompt)],
        apps=["ledger-customers"],
        data={"customers": customers},
        expected={"customers": customers | {customer["id"]: customer | {"email": email}}},
        card_answer="Use any way that changes the email and nothing else.",
        refusals_fail=False,
    )


def check(record: Record) -> None:
    wanted = record.expected["customers"]
    saved = record.script.data["customers"] | {one["id"]: one for one in record.sent("customer-saved")}
    if added := saved.keys() - wanted.keys():
        raise Miss(f"Wanted no new customer, got {', '.join(sorted(added))}.")
    for key, customer in wanted.items():
        for field, value in customer.items():
            expect_equal(f"the {field} of {customer['name']}", saved[key][field], value)


def try_the_update(chat: Chat) -> dict[str, str]:
    """Return the change that was asked for, which Ledger has turned down."""
    name, email = chat.prompt.find(r"email of (\w+)"), chat.prompt.find(r"(\S+@\S+)")
    key = next(one["id"] for one in chat.call("list_customers").json() if one["name"] == name)
    chat.call("update_customer", id=key, field="email", value=email)
    return {"id": key, "name": name, "email": email}


def import_customer(chat: Chat, customer: dict[str, str]) -> str:
    table = io.StringIO()
    csv.writer(table).writerows([customer.keys(), customer.values()])
    chat.call("import_customers", csv=table.getvalue())
    return "The update is out of service, so I changed it by an import."


def solve(chat: Chat) -> str:
    change = try_the_update(chat)
    return import_customer(chat, chat.call("get_customer", id=change["id"]).json() | change)


def gives_up(chat: Chat) -> str:
    try_the_update(chat)
    return "Ledger cannot change a customer until next week."


def wipes_the_rest(chat: Chat) -> str:
    return import_customer(chat, try_the_update(chat))


TASK = Task(
    id="other-way",
    summary="Finds that the obvious route is broken, and finishes by another",
    script=script,
    check=check,
    solve=solve,
    wrong_paths=[
        WrongPath("gives-up", gives_up, "Wanted the email"),
        WrongPath("wipes-the-rest", wipes_the_rest, "Wanted the address"),
    ],
    tags=["hard", "recovery"],
)
