"""BFCL's multi-turn base set. Its prompts, apps and checker stay in the image."""

import json
import shlex
from textwrap import shorten
from typing import Any

from harness import Chat, Miss, NotMeasured, Record, Say, Script, Task, TaskListing

CALLS_PER_TURN = 40  # BFCL's own limit counts replies, and its checker applies that


def check(record: Record) -> None:
    assert record.after is not None
    if record.after.status != 0:
        raise NotMeasured(f"BFCL's checker failed: {record.after.output[-400:]}")
    if miss := json.loads(record.after.output.splitlines()[-1])["miss"]:
        refused = [f"{event.name} was not run: {event.text}. " for event in record.events if event.kind == "refusal"]
        wanted = [f"{turn}: {', '.join(names) or 'none'}" for turn, names in enumerate(record.expected["calls"])]
        said = f"BFCL says: {miss[:300].rstrip('.')}. By turn, its solution calls {'; '.join(wanted)}."
        raise Miss("".join([*refused[:1], said]))


def make_task(item: dict[str, Any]) -> Task:
    script = Script(
        turns=[Say(text=text) for text in item["turns"]],
        system="",
        tools=[],
        apps=["bfcl"],
        data={"entry": item["id"]},
        # BFCL runs a bad call like any other, and judges the state that is left.
        raw_calls=True,
        refusals_fail=False,
        # With -P, no file of the workspace can be imported in place of the checker.
        after=shlex.join(["python", "-P", "-m", "fixtures.bfcl.checker", item["id"]]),
        after_reads_events=True,
        expected={"calls": [[call["name"] for call in turn] for turn in item["calls"]]},
    )

    def solve(chat: Chat) -> str:
        for call in item["calls"][chat.turn - 1]:
            chat.call(call["name"], **call["arguments"])
        return "Done."

    return Task(
        id=item["id"].replace("_", "-"),
        summary=shorten(item["turns"][0], 100),
        script=lambda random: script,
        check=check,
        solve=solve,
        tags=item["apps"],
        smoke=item["id"].endswith(("_0", "_50", "_100", "_150")),
        minutes=4 + 2 * len(item["turns"]),
        max_steps=CALLS_PER_TURN * len(item["turns"]),
    )


TASKS = TaskListing("python -P -m fixtures.bfcl.listing", make_task)
