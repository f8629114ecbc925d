"""What the tests of task files share."""

from textwrap import dedent

from harness import Miss, Record, load_suite
from harness.suite.solving import Calling, Chat, Seen


def load(folder, text, **tables):
    """Load a suite with one task file, and tables such as rows_csv="..." beside it."""
    (folder / "tasks").mkdir(exist_ok=True)
    (folder / "mcp.json").write_text('{"mcpServers": {"git": {"command": "x"}}}')
    (folder / "tasks/a.yaml").write_text(dedent(text).lstrip("\n"), encoding="utf-8")
    for name, content in tables.items():
        data = content if isinstance(content, bytes) else content.encode()
        (folder / "tasks" / name.replace("_", ".")).write_bytes(data)
    return load_suite(folder).tasks


def verdict(task, answer="", calls=(), **fields):
    """Return the reason of the miss, or None for a pass."""
    events = [{"kind": "call", "name": name, "arguments": arguments} for name, arguments in calls]
    record = Record(script=task.script_for(0, 1), events=[*events, {"kind": "reply", "text": answer}], **fields)
    try:
        return task.check(record)
    except Miss as miss:
        return str(miss)


def play(task, tools=None):
    """Play the solution through all turns, and return its calls and its answers."""
    calls, answers, turn = [], [], 0
    for say in task.script_for(0, 1).turns:
        turn, results = 1 if say.new_chat else turn + 1, []
        while True:
            try:
                answers.append(task.solve(Chat(tools=tools or {}, prompt=Seen(say.text), results=results, turn=turn)))
                break
            except Calling as calling:
                calls += calling.calls
                results = [*results, Seen("")]
    return calls, answers
