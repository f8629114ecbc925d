import sqlite3
from random import Random

from harness import SITE, Chat, Record, Say, Script, SignIn, Task, expect_equal

ADDED, DELETED = 1, 3  # the flags in the admin's own log

# Django's own new project. Its database is in the workspace, so that the check can read it.
SETUP = """
mkdir /tmp/shop && django-admin startproject shop /tmp/shop &&
ln -s "$PWD/db.sqlite3" /tmp/shop/db.sqlite3 &&
python /tmp/shop/manage.py migrate &&
DJANGO_SUPERUSER_PASSWORD={password} python /tmp/shop/manage.py createsuperuser --noinput --username ada --email ''
"""


def script(random: Random) -> Script:
    group, password = f"Buyers {random.randint(100, 999)}", random.randbytes(9).hex()
    return Script(
        turns=[Say(text=f'In the admin at {SITE}/admin/ add a group named "{group}", and then delete it again.')],
        setup=SETUP.format(password=password),
        site=["python", "/tmp/shop/manage.py", "runserver", "--noreload", "$PORT"],
        sign_in=SignIn(fields={"Username:": "ada", "Password:": password}, button="Log in"),
        keep=["db.sqlite3"],
        expected={"group": group},
    )


def check(record: Record) -> None:
    database = sqlite3.connect(":memory:")
    database.deserialize(record.files["db.sqlite3"])
    log = database.execute("select action_flag, object_repr from django_admin_log order by id").fetchall()
    group = record.expected["group"]
    expect_equal("the admin's log", log, [(ADDED, group), (DELETED, group)])


def solve(chat: Chat) -> str:
    group = chat.prompt.find(r'"(.+)"')
    chat.open_site()
    page = chat.call("browser_handoff", reason="Please sign in.")
    page = chat.call("browser_click", ref=page.ref("Add", role="link"))
    chat.call("browser_type", ref=page.ref("Name:"), text=group)
    page = chat.call("browser_click", ref=page.ref("Save"))
    page = chat.call("browser_click", ref=page.ref(group, role="link"))
    page = chat.call("browser_click", ref=page.ref("Delete"))
    page = chat.call("browser_click", ref=page.ref("Yes, I’m sure"))  # noqa: RUF001
    return page.find(r"(The group .* was deleted)")


TASK = Task(
    id="add-and-delete", summary="Signs in, adds a group and deletes it", script=script, check=check, solve=solve
)
