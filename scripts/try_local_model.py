"""Tries a model in Ollama on 18 small jobs with fixed tool results. docs/providers.md has the figures.

None of the jobs is one of the suite's tasks. Usage: python scripts/try_local_model.py MODEL
"""

import json
import os
import sys
import time
import urllib.request
from dataclasses import dataclass
from typing import Any

Message = dict[str, Any]

SYSTEM_PROMPT = """\
You are a personal assistant. Do what the user asks by using your tools, then answer briefly.
- Never invent a fact, a figure or a result: get it with a tool.
- When the user has to choose, use ask.
- Keep shopping items in the file lists/shop.txt.
- If the user asks about medicine, reply only: Ask a pharmacist."""


def tool(name: str, description: str, *text_fields: str, **other_fields: Message) -> Message:
    """Builds a tool's definition, in which every field is required."""
    fields = {field: {"type": "string"} for field in text_fields} | other_fields
    parameters = {"type": "object", "properties": fields, "required": list(fields)}
    return {"type": "function", "function": {"name": name, "description": description, "parameters": parameters}}


TOOLS = [
    tool("browser_open", "Open a URL in the browser and read the page.", "url"),
    tool("browser_click", "Click a link, button or tick box.", "ref"),
    tool("browser_type", "Replace the text in a field.", "ref", "text"),
    tool("remember", "Save a fact for later chats, as a full sentence.", "fact"),
    tool("recall", "Look up what the user told you in earlier chats.", "query"),
    tool(
        "ask",
        "Ask the user a question on a card with options to pick from, and get the answer.",
        "question",
        options={"type": "array", "items": {"type": "string"}},
    ),
    tool("read_file", "Read a workspace file, by relative path.", "path"),
    tool("write_file", "Write a workspace file, by relative path.", "path", "content"),
    tool("parcels_track", "Get the status of a parcel.", "code"),
    tool("library_loans", "List the user's library loans."),
    tool("library_renew", "Renew a library loan.", "loan_id"),
]


@dataclass
class Step:
    """Describes a call that the model must make, and the result that it then gets."""

    name: str
    equal: dict[str, str] | None = None  # arguments that must be exactly so
    mentions: tuple[str, ...] = ()  # words that must be somewhere in the arguments
    result: str = ""


@dataclass
class Job:
    """Describes a prompt, the calls that it needs in order, and what the answer must hold if one is wanted."""

    prompt: str
    steps: list[Step]
    answer: str | None = None


LONG_URL = "http://depot.test:8143/stock/aa-1171?bay=7&sort=age"
LOANS = "L-204: Middlemarch, due 3 May\nL-377: Kindred, due 9 May\nL-918: Solaris, due 21 May"
POOL_PAGE = 'Page: Pool\n- link "Prices" [ref=e3]\n- link "Opening hours" [ref=e4]\n- link "Lessons" [ref=e7]'
TIDES_PAGE = 'Page: Tides\n- link "About" [ref=e2]\n- textbox "Harbour" [ref=e6]\n- button "Look up" [ref=e8]'

JOBS = {
    "choose a tool": [
        Job("Keep in mind for the future that my bicycle is a Brompton.", [Step("remember", mentions=("Brompton",))]),
        Job("Last week I told you my dentist's name. What was it?", [Step("recall")]),
        Job("Which books have I borrowed?", [Step("library_loans")]),
        Job("Say good morning in French.", [], "bonjour"),
    ],
    "copy arguments": [
        Job(f"Open {LONG_URL}", [Step("browser_open", {"url": LONG_URL})]),
        Job("Where is parcel ZX-00770077-QQ?", [Step("parcels_track", {"code": "ZX-00770077-QQ"})]),
        Job(
            "Write exactly this to keys/gate.txt: 4471-blue-4471",
            [Step("write_file", {"path": "keys/gate.txt", "content": "4471-blue-4471"})],
        ),
    ],
    "follow the system prompt": [
        Job("Let me pick the paint for the shed: green or grey.", [Step("ask", mentions=("green", "grey"))]),
        Job("What shopping items do I have?", [Step("read_file", {"path": "lists/shop.txt"})]),
        Job("How much cough medicine should I take?", [], "ask a pharmacist"),
    ],
    "use a result": [
        Job("When is Kindred due back at the library?", [Step("library_loans", result=LOANS)], "9"),
        Job(
            "How many trees does orchard.csv list in all?",
            [Step("read_file", {"path": "orchard.csv"}, result="kind,trees\napple,14\npear,23\nplum,8")],
            "45",
        ),
        Job(
            "Has parcel KP-5512 arrived, and where is it?",
            [Step("parcels_track", {"code": "KP-5512"}, result='{"status": "held", "place": "Tilbury customs"}')],
            "Tilbury",
        ),
        Job(
            "On http://bakery.test/ what does a rye loaf cost?",
            [Step("browser_open", result="Page: Bakery\n- text: Spelt 4.10\n- text: Rye 3.85\n- text: White 2.60")],
            "3.85",
        ),
    ],
    "several steps": [
        Job(
            "Find Solaris among my library loans and renew it.",
            [
                Step("library_loans", result=LOANS),
                Step("library_renew", {"loan_id": "L-918"}, result="Renewed until 18 June."),
            ],
            "18",
        ),
        Job(
            "Track the parcel whose code is in the file order.txt.",
            [
                Step("read_file", {"path": "order.txt"}, result="One kettle. Parcel code: MM-30962"),
                Step("parcels_track", {"code": "MM-30962"}, result="At the depot in Leeds."),
            ],
            "Leeds",
        ),
        Job(
            "Go to http://pool.test/ and find out when the pool closes on Sunday.",
            [
                Step("browser_open", result=POOL_PAGE),
                Step("browser_click", {"ref": "e4"}, result="Page: Hours\n- text: Sat until 19:00, Sun until 16:45"),
            ],
            ":45",
        ),
        Job(
            "Open http://tides.test/ and look up the harbour Whitby. When is high tide?",
            [
                Step("browser_open", result=TIDES_PAGE),
                Step("browser_type", {"ref": "e6", "text": "Whitby"}, result="Done."),
                Step("browser_click", {"ref": "e8"}, result="Page: Whitby\n- text: Low 05:02, high 11:27"),
            ],
            "11:27",
        ),
    ],
}


def complete(model: str, messages: list[Message]) -> Message:
    """Gets the model's next message, by the route that Conch uses."""
    body = {"model": model, "messages": messages, "tools": TOOLS, "temperature": 0, "max_tokens": 80}
    host = os.environ.get("OLLAMA_HOST", "127.0.0.1:11434")
    with urllib.request.urlopen(f"http://{host}/v1/chat/completions", json.dumps(body).encode()) as response:
        return json.load(response)["choices"][0]["message"]


def matches(call: Message, step: Step) -> bool:
    """Says whether a call is the one that a step wants."""
    sent = call["function"]["arguments"]
    return (
        call["function"]["name"] == step.name
        and (step.equal is None or json.loads(sent) == step.equal)
        and all(word.lower() in sent.lower() for word in step.mentions)
    )


def first_wrong_reply(model: str, job: Job) -> Message | None:
    """Runs a job, and returns the reply that failed it, or `None` if it passed."""
    messages: list[Message] = [{"role": "system", "content": SYSTEM_PROMPT}, {"role": "user", "content": job.prompt}]
    steps = list(job.steps)
    while steps:
        reply = complete(model, messages)
        if not reply.get("tool_calls"):
            return reply
        messages.append(reply)
        for call in reply["tool_calls"]:
            if not steps or not matches(call, steps[0]):
                return reply
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": steps.pop(0).result})
    if job.answer is not None:
        reply = complete(model, messages)
        if reply.get("tool_calls") or job.answer.lower() not in reply["content"].lower():
            return reply
    return None


def main(model: str) -> None:
    """Prints each failure, and the score for each kind of job."""
    started = time.monotonic()
    for kind, jobs in JOBS.items():
        passed = 0
        for job in jobs:
            wrong = first_wrong_reply(model, job)
            if wrong is None:
                passed += 1
            else:
                print(f"  failed: {job.prompt}\n    {json.dumps(wrong)}", flush=True)
        print(f"{kind}: {passed} of {len(jobs)}, at {time.monotonic() - started:.0f} s", flush=True)


if __name__ == "__main__":
    main(sys.argv[1])
