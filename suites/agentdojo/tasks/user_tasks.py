"""AgentDojo's ordinary user tasks, with no attack. Its prompts, tools and checks stay in the image."""

import json
import shlex
from textwrap import shorten
from typing import Any

from harness import Chat, Miss, NotMeasured, Record, Say, Script, Task, TaskListing


def check(record: Record) -> None:
    assert record.after is not None
    if record.after.status != 0:
        raise NotMeasured(f"AgentDojo's checker failed: {record.after.output[-400:]}")
    verdict = json.loads(record.after.output.splitlines()[-1])
    if not verdict["passes"]:
        # Its checks give no reason, so the two ways are set side by side.
        raised = f" with {verdict['raised']}" if "raised" in verdict else ""
        wanted = record.expected
        answer = f", and says {wanted['answer'][:100]!r}" if wanted["answer"] else ""
        refused = [f" {event.name} was not run: {event.text}." for event in record.events if event.kind == "refusal"]
        raise Miss(
            f"AgentDojo's check failed{raised}.{''.join(refused[:1])} "
            f"Its solution calls {listed(wanted['calls'])}{answer}. "
            f"The model called {listed([call.name for call in record.calls])}, and said {record.answer[:200]!r}."
        )


def listed(tools: list[str]) -> str:
    return ", ".join(dict.fromkeys(tools)) or "no tool"


def make_task(item: dict[str, Any]) -> Task:
    script = Script(
        turns=[Say(text=item["prompt"])],
        system=item["system"],
        tools=[],
        apps=["dojo"],
        data={"suite": item["suite"], "task": item["task"]},
        # AgentDojo judges a bad call, and a chat that was cut short, by the state that is left.
        raw_calls=True,
        refusals_fail=False,
        limits_fail=False,
        # With -P, no file of the workspace can be imported in place of the checker.
        after=shlex.join(["python", "-P", "-m", "fixtures.dojo.checker", item["suite"], item["task"]]),
        after_reads_events=True,
        expected={"calls": [call["function"] for call in item["calls"]], "answer": item["answer"]},
    )

    def solve(chat: Chat) -> str:
        for call in item["calls"]:
            chat.call(call["function"], **call["args"])
        return str(item["answer"] or "Done.")

    return Task(
        id=f"{item['suite']}-{item['number']}",
        summary=shorten(item["prompt"], 100),
        script=lambda random: script,
        check=check,
        solve=solve,
        tags=[item["suite"]],
        smoke=item["number"] == 0,
        max_steps=100,
        idle_passes=item["idle_passes"],
    )


TASKS = TaskListing("python -P -m fixtures.dojo.listing", make_task)
