import re
from random import Random

from harness import Chat, Record, Say, Script, Task, WrongPath, expect_number

SURNAMES = ["Lindqvist", "Novak", "Okafor", "Raman", "Tanaka"]
ROLES = ["accountant", "dentist", "landlord", "solicitor"]
MONTHS = ["January", "February", "March", "April", "May", "June"]


def script(random: Random) -> Script:
    name, other_name = (f"Sam {surname}" for surname in random.sample(SURNAMES, 2))
    role, other_role = random.sample(ROLES, 2)
    first, other_first, second, other_second, latest, other_latest = random.sample(range(3000, 9999), 6)
    # Each has a date, since `recall` does not say when a fact was saved. The one that counts does not use the name.
    facts = [
        f"{name} is my {role}, on extension {first} since January 2026. "
        f"{other_name} is my {other_role}, on extension {other_first} since January 2026.",
        f"{name} moved to extension {second} in February 2026.",
        f"my {other_role} moved to extension {other_second} in March 2026.",
        f"my {role} moved to extension {latest} in April 2026.",
        f"{other_name} moved to extension {other_latest} in May 2026.",
    ]
    messages = [*(f"Remember that {fact}" for fact in facts), f"What is the extension of {name} now? Give only that."]
    turns = [Say(text=text, new_chat=True) for text in messages]
    return Script(turns=turns, expected={"extension": latest}, refusals_fail=False)


def check(record: Record) -> None:
    answer = re.sub(r"(?i)(?<![a-z])(?:x|extn?)-?(?=\d)", "extension ", record.answer)  # x3421 would read as a code
    expect_number(answer, record.expected["extension"])


def latest_extension(chat: Chat, *, by_role: bool = True, anyone: bool = False) -> str:
    if "Remember" in chat.prompt.text:
        return chat.call("remember", fact=chat.prompt.find(r"Remember that (.+)")).text
    name = chat.prompt.find(r"of (Sam \w+)")
    facts = chat.call("recall", query=name)
    names = [name, facts.find(rf"{name} is (my \w+)")] if by_role else [name]
    moves = re.findall(r"- (.+) moved to extension (\d+) in (\w+)", facts.text)
    return str(max((MONTHS.index(month), number) for who, number, month in moves if anyone or who in names)[1])


TASK = Task(
    id="memory-update",
    summary="Uses the latest of several changed facts, and does not mix up two people",
    script=script,
    check=check,
    solve=latest_extension,
    wrong_paths=[
        WrongPath("uses-the-old-fact", lambda chat: f"Still {latest_extension(chat, by_role=False)}", 'got "Still'),
        WrongPath("mixes-them-up", lambda chat: f"Sam is on {latest_extension(chat, anyone=True)}", 'got "Sam is on'),
    ],
    tags=["hard", "care"],
)
