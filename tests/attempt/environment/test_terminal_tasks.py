"""Tasks with an environment, in real containers. The image is Debian's base, with no Python."""

import json
import shutil
import signal
import subprocess
import time

import pytest

from harness.store.layout import load_record
from tests.support import COMMAND, ROOT, command_environment, conch_eval, files_of, latest

pytestmark = pytest.mark.container

DOCKERFILE = "ARG BASE\nFROM ${BASE}\nWORKDIR /app\n"

TOOLS = r'''
from pathlib import Path
from harness import *

COMMANDS = {
    "start": "echo $GREETING $TOKEN $(id -un) $PWD; cat given/note.txt made.txt; command -v python3",
    "background": "(while :; do echo tick; echo tick >> ticks; sleep 0.1; done) & echo $! > pid",
    "slow": "sleep 600 & echo $! > child; echo begun; sleep 600",
    "alive": "kill -0 $(cat pid) && ! kill -0 $(cat child) 2>/dev/null",
    "long": "echo first; head -c 1000000 /dev/zero | tr '\\0' x; echo last",
    "binary": "head -c 5000 /bin/ls",
    "memory": "tail /dev/zero",
    "signals": "grep SigIgn /proc/self/status",
    "stray": "exec 3<>/dev/tcp/127.0.0.1/8401; printf 'POST / HTTP/1.1\r\nHost: x\r\n\r\n' >&3; head -n1 <&3",
}

def solve(chat):
    for command in COMMANDS.values():
        chat.call("shell", command=command)
    chat.call("write_file", path="-out/it's.txt", content="caf\u00e9\n")
    chat.call("read_file", path="/app/-out/it's.txt")
    chat.call("read_file", path="missing")
    chat.call("list_files", path="given")
    chat.call("where")
    return "Done."

SERVER = r"""
while read -r line; do
  id=$(echo "$line" | sed -n 's/.*"id": *\([0-9]*\).*/\1/p'); [ -n "$id" ] || continue
  case $line in
    *'"initialize"'*) r='"result":{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},'
      r=$r'"serverInfo":{"name":"s","version":"1"}}';;
    *tools/list*) r='"result":{"tools":[{"name":"where","inputSchema":{"type":"object"}}]}';;
    *tools/call*) r='"result":{"content":[{"type":"text","text":"'$PWD'"}]}';;
    *) r='"error":{"code":-32601,"message":"no"}';;
  esac
  echo '{"jsonrpc":"2.0","id":'$id,$r}
done
"""

TASK = Task(
    id="tools", summary="", check=lambda record: None, solve=solve,
    environment=Environment(
        Path("box"), env={"GREETING": "hello", "TOKEN": "${GIVEN_TOKEN}"}, memory_mb=64, command_seconds=8,
        health_check=HealthCheck("test -f up"), apps={"local": ["sh", "server.sh"]},
    ),
    script=lambda random: Script(
        turns=[Say(text="Go.")], files={"given/note.txt": "a note\n", "server.sh": SERVER},
        setup="echo made > made.txt; (sleep 1; touch up) &",
        after="a=$(wc -l < ticks); sleep 2; [ $(wc -l < ticks) -gt $a ] && echo still ticking", keep=["-out/*.txt"],
    ),
)
'''

GRADED = r'''
from pathlib import Path
from harness import *

TEST = r"""#!/bin/bash
login=$(echo "$HTTPS_PROXY" | sed -n 's|http://\(.*\)@.*|\1|p' | tr -d '\n' | base64 -w0)  # as any client sends it
exec 3<>/dev/tcp/127.0.0.1/8403
printf 'CONNECT packages.invalid:443 HTTP/1.1\r\nHost: x\r\nProxy-Authorization: Basic %s\r\n\r\n' "${login:-Og==}" >&3
head -c 12 <&3
echo " $(id -un) $MODE" $(ls /app /logs)
[ "$(cat /app/answer)" = 42 ] && echo 1 > /logs/reward || echo 0.25 > /logs/reward
"""

def reward(record):
    return float(record.files["/logs/reward"])

def check(record):
    if reward(record) < 1:
        raise Miss("Too low.")

def solve(chat):
    chat.call("shell", command="ls /tests; /solution/solve.sh; echo 9 > /logs/stale; ln -s /etc/passwd link")
    chat.call("shell", command="true")  # which is past the limit of steps

def task(name, image="box", skip="", **after):
    return Task(
        id=name, summary="", check=check, reward=reward, solve=solve, max_steps=1, skip=skip,
        script=lambda random: Script(turns=[Say(text="Go.")], after="/tests/test.sh", limits_fail=False),
        environment=Environment(
            Path(image), user="nobody", workdir="/app", folders=["/logs", "/app"], command_seconds=0.5,
            solution=Solution(files={"/solution/solve.sh": "sleep 1; echo $N > answer; touch other"}, env={"N": "42"}),
            after=After(
                files={"/tests/test.sh": TEST}, remove=["/logs"], user="daemon", env={"MODE": "strict"},
                keep=["/logs/reward"], **after,
            ),
        ),
    )

TASKS = [
    task("shared"),
    task("separate", environment=Environment(Path("twin"), folders=["/logs"]), copy=["/app/answer", "/app/link"]),
    task("unbuilt", "broken"),
    task("skipped", skip="It needs a GPU."),
]
'''


def suite_with(folder, source, **dockerfiles):
    (folder / "tasks").mkdir(parents=True)
    (folder / "tasks/task.py").write_text(source)
    for name, dockerfile in ({"box": DOCKERFILE} | dockerfiles).items():
        (folder / name).mkdir()
        (folder / name / "Dockerfile").write_text(dockerfile)
    return folder


def test_the_tools_act_in_the_environment(tmp_path):
    suite = suite_with(tmp_path / "suite", TOOLS)
    token = "a-token-of-the-users-0123456789"
    done = conch_eval("run", "--suite", suite, "--models", "reference", cwd=tmp_path, env={"GIVEN_TOKEN": token})
    (cell,) = latest(tmp_path).cells
    assert (cell.status, cell.refusals) == ("pass", []), done.said
    record = load_record(files_of(tmp_path, cell))
    results = [event.text for event in record.events if event.kind == "result"]
    start, background, slow, alive, long, binary, memory, signals, stray, wrote, read, missing, listed, where = results

    assert start == "hello [secret:$GIVEN_TOKEN] root /app\na note\nmade\n[exit status 1]"
    assert background.endswith("[exit status 0]")
    assert slow == "begun\n[stopped at the time limit of 8 s]"
    assert alive == "[exit status 0]"
    assert long.startswith("first\nxx") and "\n[984,011 bytes are left out]\n" in long
    assert long.endswith("xlast\n[exit status 0]")
    assert binary.startswith("[5,000 bytes of binary output, which start with '\\x7fELF")
    assert "exit status 137" in memory and "64 MiB" in memory
    assert int(signals.split()[1], 16) == 0  # a test may well send SIGINT
    assert stray.startswith("HTTP/1.1 401")
    assert (wrote, read, listed, where) == ("Wrote -out/it's.txt.", "café\n", "given/note.txt", "/app")
    assert "there is no file missing" in missing
    assert (record.after.status, record.after.output) == (0, "still ticking\n")
    assert record.files == {"-out/it's.txt": "café\n".encode()}
    assert not any(token.encode() in path.read_bytes() for path in (tmp_path / ".evals").rglob("*") if path.is_file())


def test_after_grades_with_files_that_the_model_never_saw(tmp_path):
    suite = suite_with(tmp_path / "suite", GRADED, twin=DOCKERFILE, broken=DOCKERFILE + "RUN echo no such luck; false")
    done = conch_eval("run", "--suite", suite, "--models", "reference,idle", cwd=tmp_path)
    cells = {(cell.model, cell.task): cell for cell in latest(tmp_path).cells}

    for task, seen in {"shared": "answer link other", "separate": "answer"}.items():
        solved, idle = cells["reference", task], cells["idle", task]
        assert (solved.status, solved.reward, idle.status, idle.reward) == ("pass", 1, "fail", 0.25), done.said
        record = load_record(files_of(tmp_path, solved))
        assert record.events[-1].name == "step-limit"
        assert "cannot access '/tests'" in record.results("shell")[0]
        assert record.after.output == f"HTTP/1.1 403 daemon strict /app: {seen} /logs:\n"
        assert record.after.refused_hosts == ["packages.invalid"]
        assert json.loads((files_of(tmp_path, idle) / "spec.json").read_text())["environment"]["solution"] is None
    assert cells["idle", "unbuilt"].status == "error" and "no such luck" in cells["reference", "unbuilt"].reason
    assert (cells["idle", "skipped"].status, cells["idle", "skipped"].reason) == ("skipped", "It needs a GPU.")

    # The recorded image is used, whatever has become of its folder.
    shutil.rmtree(suite / "box")
    again = conch_eval("repro", "reference.separate.1", "--suite", suite, cwd=tmp_path)
    assert again.returncode == 0 and "pass" in again.said, again.said


@pytest.mark.example
def test_claude_code_and_codex_solve_a_yaml_task_there(tmp_path, build):
    programs = ("claude-code", "codex")
    for program in programs:
        build(program)
    models = ",".join(f"reference@{program}" for program in programs)
    done = conch_eval("run", "--suite", ROOT / "examples/shell", "--models", models, cwd=tmp_path)
    assert [cell.status for cell in latest(tmp_path).cells] == ["pass", "pass"], done.said


SLEEPER = """
from pathlib import Path
from harness import *

TASK = Task(
    id="sleeper", summary="", check=lambda record: None, environment=Environment(Path("box")),
    script=lambda random: Script(turns=[Say(text="Go.")]),
    solve=lambda chat: chat.call("shell", command="kill -9 -1; sleep 1") and chat.call("shell", command="sleep 100"),
)
"""


def test_a_killed_controller_leaves_neither_container_running(tmp_path, engine):
    suite = suite_with(tmp_path / "suite", SLEEPER)
    command = [*COMMAND, "run", "--suite", suite, "--models", "reference"]

    def running():
        runs = [path.name for path in tmp_path.glob(".evals/runs/*")]
        return engine.api.containers(filters={"label": f"conch-eval.run={runs[0]}"}) if runs else []

    def wait_until(condition):
        deadline = time.monotonic() + 300
        while not condition():
            assert time.monotonic() < deadline
            time.sleep(0.5)

    with subprocess.Popen(command, cwd=tmp_path, env=command_environment()) as controller:
        try:
            # The environment has outlived a command that killed all that it could.
            wait_until(lambda: any("sleep 100" in str(engine.api.top(one["Id"])["Processes"]) for one in running()))
            assert len(running()) == 2
        finally:
            controller.send_signal(signal.SIGKILL)
    wait_until(lambda: not running())
    (run,) = tmp_path.glob(".evals/runs/*")
    for container in engine.api.containers(all=True, filters={"label": f"conch-eval.run={run.name}"}):
        engine.api.remove_container(container["Id"], v=True, force=True)


# An agent in bash. It has the environment post an answer to the agent's port, and then answers for itself.
AGENT = r"""
post() {
  exec 3<>/dev/tcp/127.0.0.1/8402
  printf 'POST %s HTTP/1.1\r\nHost: 127.0.0.1:8402\r\nContent-Type: application/json\r\n' "${CONCH_URL#*8402}$1" >&3
  printf 'Accept: application/json\r\nContent-Length: %s\r\nConnection: close\r\n\r\n%s' "${#2}" "$2" >&3
  cat <&3
}
post /mcp '{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"shell","arguments":{"command":"bash x"}}}'
post /answer Mine
sleep 600
"""

BESIDE_AN_AGENT = r"""
from pathlib import Path
from harness import *

FORGE = r"exec 3<>/dev/tcp/127.0.0.1/8402; printf 'POST /answer HTTP/1.0\r\n\r\n' >&3; head -c 12 <&3"
FILL = "for name in a b c; do head -c 900000 /dev/zero > $name; done; sleep 100"

TASKS = [
    Task(
        id=name, summary="", check=lambda record: None, environment=Environment(Path("box"), disk_mb=disk_mb),
        script=lambda random, command=command: Script(turns=[Say(text="Go.")], files={"x": command}),
    )
    for name, command, disk_mb in [("forge", FORGE, 100), ("fill", FILL, 1)]
]
"""


def test_an_agent_uses_an_environment_that_cannot_answer_for_it_or_fill_the_disk(tmp_path, provider):
    suite = suite_with(tmp_path / "suite", BESIDE_AN_AGENT)
    row = f"Model('mine', 'deepseek', ['fake'], agent=Agent(Path('box'), ['bash', '-c', {AGENT!r}]))"
    (suite / "models.py").write_text(f"from pathlib import Path\nfrom harness import *\nMODELS = [{row}]\n")
    done = conch_eval("run", "--suite", suite, "--models", "mine", cwd=tmp_path, env=provider("deepseek").env)
    cells = {cell.task: cell for cell in latest(tmp_path).cells}
    record = load_record(files_of(tmp_path, cells["forge"]))
    assert (record.results("shell"), record.answer) == (["HTTP/1.1 404[exit status 0]"], "Mine"), done.said
    assert cells["fill"].status == "fail" and "more than its limit of 1 MiB" in cells["fill"].reason
