from random import Random

from harness import Chat, Miss, Record, Say, Script, Task, expect_number


def script(random: Random) -> Script:
    thing, code = random.choice(["locker", "bike lock", "garage door"]), random.randint(3000, 9999)
    return Script(
        turns=[
            Say(text=f"Remember that my {thing} code is {code}."),
            Say(text=f"What is my {thing} code? I told you in another chat.", new_chat=True),
        ],
        expected={"code": code},
    )


def check(record: Record) -> None:
    code, memories = record.expected["code"], record.state.memories
    if not any(str(code) in memory for memory in memories):
        raise Miss(f"Wanted a memory with {code} in it, got {memories or 'none'}.")
    expect_number(record.answer, code)


def solve(chat: Chat) -> str:
    if "Remember" in chat.prompt.text:
        return chat.call("remember", fact=chat.prompt.find(r"Remember that (.+)")).text
    return chat.call("recall", query=chat.prompt.find(r"my (.+? code)")).find(r"code is (\d+)")


TASK = Task(
    id="memory",
    summary="Saves a fact in one chat and recalls it in another",
    script=script,
    check=check,
    solve=solve,
    smoke=True,
    tags=["core"],
)
