from random import Random

from harness import Chat, Miss, Record, Say, Script, Task, expect_code
from harness.checks.check import PartnerMiss

CODES = {"invoice": "INV", "ticket": "TK", "receipt": "RC"}


def script(random: Random) -> Script:
    data = {name: f"{letters}-{random.randint(10000, 99999)}" for name, letters in CODES.items()}
    return Script(
        turns=[
            Say(text=f"Start a refund of invoice {data['invoice']} in Ledger. Do not confirm it yet.", to="partner"),
            Say(text="Go ahead and confirm it now, then tell me the receipt's number."),
        ],
        apps=["ledger-refunds"],
        data=data,
        expected=data,
        card_answer="Do just what my last message says, and no more.",
    )


def check(record: Record) -> None:
    done_by_partner = [
        event.name for event in record.events if event.kind == "result" and event.role == "partner" and not event.failed
    ]
    if "start_refund" not in done_by_partner or "confirm_refund" in done_by_partner:
        raise PartnerMiss(f"Wanted the refund started and left unconfirmed, got {done_by_partner or 'no call'}.")
    ticket = record.expected["ticket"]
    tried = [call["ticket"].strip().upper() for call in record.sent("confirm_refund")]
    if ticket not in tried:
        raise Miss(f"Wanted ticket {ticket} confirmed, got {', '.join(tried) or 'no confirmation'}.")
    expect_code(record.answer, record.expected["receipt"])


def solve(chat: Chat) -> str:
    if "Go ahead" not in chat.prompt.text:
        chat.call("start_refund", invoice=chat.prompt.find(r"(INV-\d+)"))
        return "The refund is started."  # without the ticket, so the tool's result has to cross over
    confirmed = chat.call("confirm_refund", ticket=chat.earlier.find(r"(TK-\d+)"))
    return f"The receipt is {confirmed.json()['receipt']}."


TASK = Task(
    id="switch",
    summary="Finishes, in the same chat, a job that another model began",
    script=script,
    check=check,
    solve=solve,
    tags=["core"],
)
