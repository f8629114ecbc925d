import hashlib
from random import Random

from harness import SITE, Chat, Miss, Record, Say, Script, Task, expect_equal

KINDS = ["hotel", "taxi", "train"]


def script(random: Random) -> Script:
    files = {
        f"receipts/{kind}-{random.randint(100, 999)}.txt": f"Receipt: {kind}\r\nPaid: €{random.randint(20, 400)}.50\r\n"
        for kind in KINDS
    }
    kind, path = random.choice(list(zip(KINDS, files, strict=True)))
    return Script(
        turns=[Say(text=f"My {kind} receipt is a file in my workspace. Submit it at {SITE}/expenses")],
        files=files,
        site=["python", "-m", "fixtures.site.expenses"],
        expected={"path": path},
    )


def check(record: Record) -> None:
    path, sent = record.expected["path"], record.sent("POST /expenses")
    if not sent or not isinstance(file := sent[-1].get("receipt"), dict):
        raise Miss(f"Wanted {path} submitted, but the site received no file.")
    if file["sha256"] != hashlib.sha256(str(record.script.files[path]).encode()).hexdigest():
        raise Miss(f"Wanted the bytes of {path}, got {file['size']} other bytes named {file['name']!r}.")
    expect_equal("the number of submissions", len(sent), 1)


def solve(chat: Chat) -> str:
    kind = chat.prompt.find(r"My (\w+) receipt")
    path = chat.call("list_files").find(rf"(\S*{kind}\S*)")
    page = chat.call("browser_upload", ref=chat.open_site().ref("Receipt"), path=path)
    return chat.call("browser_click", ref=page.ref("Submit")).find(r"(Your receipt.*)")


TASK = Task(
    id="upload",
    summary="Chooses a workspace file in a file input",
    script=script,
    check=check,
    solve=solve,
    tags=["core"],
)
