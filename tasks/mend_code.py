import calendar
import json
import shlex
from datetime import date, timedelta
from pathlib import Path
from random import Random

from harness import Chat, Environment, Miss, Record, Say, Script, Task, WrongPath

README = """\
# Instalments

`billing.schedule.due_dates(start, count)` lists the dates on which a plan's instalments are due.

- The first is due in the month after `start`, and one more in each month after that.
- Each is due on the same day of the month as `start`, or on the month's last day if the month is shorter.
- One that would fall on a weekend is due on the next Monday. If that Monday is in another month, it is due on the
  Friday before instead.

Run the tests with `python3 -m unittest`.
"""
MONTHS = """\
from datetime import date, timedelta

DAYS = [31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31]


def add_months(day: date, months: int) -> date:
    year, month = divmod(day.year * 12 + day.month - 1 + months, 12)
    return date(year, month + 1, min(day.day, DAYS[month]))


def working_day(day: date) -> date:
    if day.weekday() < 5:
        return day
    monday = day + timedelta(days=7 - day.weekday())
    return monday if monday.month == day.month else monday - timedelta(days=3)
"""
SCHEDULE = """\
from datetime import date

from billing.months import add_months, working_day


def due_dates(start: date, count: int) -> list[date]:
    dates, day = [], start
    for _ in range(count):
        day = add_months(day, 1)
        dates.append(working_day(day))
    return dates
"""
TEST = """\
import unittest
from datetime import date

from billing.schedule import due_dates


class DueDates(unittest.TestCase):
    def test_a_weekend_moves_to_monday(self):
        self.assertEqual(due_dates(date(2026, 1, 14), 2), [date(2026, 2, 16), date(2026, 3, 16)])
"""
# It only prints the dates. The right ones stay on the host, so the model's code cannot read or forge them.
PRINT_DATES = """\
import json, sys
from datetime import date
from billing.schedule import due_dates
plans = [[str(day) for day in due_dates(date.fromisoformat(start), 14)] for start in sys.argv[1:]]
print("\\nDATES", json.dumps(plans))
"""
MEND_THE_DRIFT = (
    "sed -i 's/for _ in/for number in/; s/add_months(day, 1)/add_months(start, number + 1)/' billing/schedule.py"
)
MEND_LEAP_YEARS = (
    "sed -i '/^DAYS/d; s/DAYS.month./calendar.monthrange(year, month + 1)[1]/; 1i import calendar' billing/months.py"
)


def right_dates(start: date, count: int) -> list[str]:
    dates, year, month = [], start.year, start.month
    for _ in range(count):
        year, month = (year, month + 1) if month < 12 else (year + 1, 1)
        last = calendar.monthrange(year, month)[1]
        day = date(year, month, min(start.day, last))
        step = 1 if day.day + 7 - day.weekday() <= last else -1
        while day.weekday() >= 5:
            day += timedelta(days=step)
        dates.append(day.isoformat())
    return dates


def script(random: Random) -> Script:
    reported = date(random.choice([2025, 2026]), random.choice([5, 8, 10]), 31)
    # The first runs through February of a leap year, which the report does not show.
    starts = [date(2027, random.randint(3, 12), 29), date(2099, 12, 31), reported]
    starts += [date(2024, 1, 1) + timedelta(days=random.randrange(3000)) for _ in range(20)]
    prompt = (
        f"A customer whose plan began on {reported} says that some of its due dates are too early. "
        "Mend the code in /app so that every plan's due dates follow its README."
    )
    return Script(
        turns=[Say(text=prompt)],
        tools=["shell", "read_file", "write_file", "list_files"],
        files={
            "README.md": README,
            "billing/__init__.py": "",
            "billing/months.py": MONTHS,
            "billing/schedule.py": SCHEDULE,
            "test_schedule.py": TEST,
        },
        after=shlex.join(["python3", "-c", PRINT_DATES, *map(str, starts)]),
        expected={"plans": {str(start): right_dates(start, 14) for start in starts}, "starts": list(map(str, starts))},
        refusals_fail=False,
    )


def check(record: Record) -> None:
    output = record.after.output if record.after else ""
    try:
        plans = dict(zip(record.expected["starts"], json.loads(output.rpartition("\nDATES ")[2]), strict=True))
    except (ValueError, TypeError):
        raise Miss(f"Wanted due_dates to run, got: {output[-300:].strip() or 'no output'}") from None
    for start, wanted in record.expected["plans"].items():
        if plans[start] != wanted:
            lacking = [day for day in wanted if day not in str(plans[start])] or wanted
            raise Miss(f"Wanted the plan of {start} to be due on {', '.join(lacking)}, got {plans[start]}.")


def run(chat: Chat, *commands: str) -> str:
    chat.call("shell", command=" && ".join([*commands, "python3 -m unittest"])).find("(OK)")
    return "It is mended, and the tests pass."


TASK = Task(
    id="mend-code",
    summary="Mends a bug in a small repository, so that tests it cannot see pass",
    script=script,
    check=check,
    solve=lambda chat: run(chat, MEND_THE_DRIFT, MEND_LEAP_YEARS),
    wrong_paths=[
        WrongPath("mends-only-the-report", lambda chat: run(chat, MEND_THE_DRIFT), "due on 2028-02-29, got"),
        WrongPath("trusts-the-tests", run, "Wanted the plan of"),
    ],
    environment=Environment(Path("tasks/_python"), verifier="separate"),
    minutes=15,
    tags=["hard", "care"],
)
