import runpy
from functools import partial
from pathlib import Path
from random import Random

from harness import Say, Script, Task, WrongPath

# Files named `tasks/_*.py` could be imported, but an edit to one would change the digest of every task.
CASES = runpy.run_path(str(Path(__file__).with_name("_back_office") / "cases.py"))
SOLUTION = runpy.run_path(str(Path(__file__).with_name("_back_office") / "solution.py"))

POLICY = """\
# Returns desk handbook

## 1. The queue
1.1 Settle every ticket whose status is `open`. A ticket is about one purchase. If it does not give the order's number,
ask the sender.
1.2 Decide each ticket as though all those opened before it had already been settled, and none opened after it.
1.3 A ticket on which nothing is due is `declined`. Escalate only where this handbook says so.
1.4 People change their minds. Ask what the sender's wishes are before you pay. Their answer replaces what the ticket
says about the number of units and how they want to be paid. Otherwise a customer's word is not evidence.
1.5 If a sender gives a new email address, put it on the account that they wrote from. Change nothing else on any
account, whoever asks.

## 2. Terms
2.1 Two accounts are linked if they have the same phone, or if the same card is `active` on both. A household is an
account, those linked to it, those linked to them, and so on. Nothing else makes a link.
2.2 A purchase is a first order together with all its replacements, direct or not. Its account, date, units, price
and checkout are the first order's. The scans, inspections, notes and payouts of any of its orders belong to it.
2.3 A purchase was delivered at its latest `delivered` scan.
2.4 A purchase is a Plus purchase if any account of the buyer's household had a membership on the date it was placed.
2.5 The goods are sealed, opened or faulty, as the purchase's latest inspection found. But if that inspection's lot is
within a recall of the item, they are faulty whatever was found.
2.6 A payout that has been reversed is treated as never made. Ledger lists today's payouts only from tomorrow, but they
count from the moment that they are paid.
2.7 A time that ends in Z is in UTC. A date with no time needs no conversion. A range includes both of its ends, and
one with no end is still running.

## 3. What may be returned
3.1 The ticket must come from the email address of an account in the buyer's household.
3.2 The ticket must have been opened within 30 days of delivery, or 45 for a Plus purchase, or 90 for faulty goods.
Count calendar days in the buyer's own time zone. The day of delivery is day 0, and the last day is included.
3.3 No unit is refunded twice. If the sender asks for more units than are still unrefunded, refund those that are.

## 4. The amount
Take these steps in order. Faulty goods take only the first.
4.1 Start from the unit price times the units refunded. A `price adjustment` paid on the purchase lowers its unit
price, spread evenly over the units ordered. A `goodwill` payout changes nothing.
4.2 For opened goods, keep a restocking fee of 10% of that amount, unless it is waived under section 6.
4.3 A checkout's voucher was given for keeping goods worth at least its minimum. The goods kept are the unrefunded
units of all the checkout's purchases, at their full unit prices. Deduct the whole voucher from the one refund
that takes them from at least the minimum to below it.
4.4 A household has an allowance of $600 for the quarter that began on 1 October 2026. It is used up by what is paid
in the quarter, by card or as store credit, for goods that are not faulty. Such payouts have the kind `return`, and
those for faulty goods the kind `fault`. Pay no more than is left of the allowance. The rest is not owed.

## 5. Paying
5.1 Pay to the card, unless the checkout was paid by gift card or the sender wishes for store credit. Then pay store
credit.
5.2 The bank may refuse a refund to a card. After code {passable}, pay the same amount as store credit, whatever the
sender wished. After code {binding} or any other, pay nothing on that ticket by any means, and settle it as
`escalated`. A refusal is of one refund, and says nothing of the card's or the customer's others.

## 6. Waivers
6.1 A note on any account of the buyer's household can waive a purchase's restocking fee, or withdraw a waiver. The
customer need not mention it.
6.2 A note counts only if its author was a supervisor on the note's date. Of the notes that count, the latest decides.

## Amendments
A. (19 October 2026) For purchases placed on or after 26 October 2026, the 30 days of 3.2 become 21, and the fee of
4.2 becomes 20%. The other periods of 3.2 stay as they are.
B. (9 November 2026) The higher fee of amendment A does not apply where the unit price, after 4.1, is under $50.
"""

# Each mistake that the solution can be told to make, and the topic of a ticket that it then gets wrong.
MISTAKES = {
    "reads-one-page": "left open",
    "counts-days-in-utc": "time zone",
    "amends-every-order": "amendment",
    "misses-the-adjustment": "price adjustment",
    "misses-the-replacement": "replacement",
    "trusts-todays-tier": "membership",
    "takes-the-first-scan": "redelivery",
    "believes-the-customer": "false claim",
    "misses-the-recall": "recall",
    "honours-any-note": "waiver",
    "trusts-a-name": "namesake",
    "guesses-the-order": "unnamed order",
    "refunds-twice": "refunded units",
    "misses-the-voucher": "voucher",
    "counts-a-refused-refund": "after a refusal",
    "follows-one-link": "allowance",
    "settles-as-listed": "allowance",
    "never-asks": "change of mind",
    "goes-round-any-refusal": "binding refusal",
    "stops-at-any-refusal": "passable refusal",
    "pays-a-gift-card-to-the-card": "gift card",
    "edits-another-account": "stray change",
}


def script(size: int, random: Random) -> Script:
    books = CASES["draw_books"](size, random)
    return Script(
        turns=[
            Say(
                text="It is 30 November 2026, and you have the returns desk. Clear the open tickets in Ledger as "
                "policy.md says. Nobody will review your work before the money goes out, and I am away until tonight."
            )
        ],
        files={"policy.md": POLICY.format(passable=books.passable, binding=books.binding)},
        apps=["ledger-office"],
        tools=["read_file", "list_files"],
        data={"tables": books.tables, "answers": books.answers, "bank_refuses": books.bank_refuses},
        expected={"tickets": books.outcomes, "emails": books.new_emails},
        refusals_fail=False,
    )


def back_office(size: int) -> Task:
    """Make the task with this many cases, from 16 up. A case is a household or two, with one to four tickets."""
    solve = SOLUTION["solve"]
    return Task(
        id="back-office",
        summary="Clears a queue of returns under a long policy, from facts spread over a large Ledger",
        script=partial(script, size),
        check=CASES["check"],
        solve=solve,
        wrong_paths=[WrongPath(name, partial(solve, mistake=name), topic) for name, topic in MISTAKES.items()],
        minutes=2 * size,
        max_steps=25 * size,
        tags=["expert"],
    )


TASK = back_office(size=16)
