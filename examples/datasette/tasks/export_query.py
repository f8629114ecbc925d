import csv
from random import Random

from harness import SITE, Chat, Miss, Record, Say, Script, Task

CITIES = ["Bergen", "Graz", "Porto"]

SETUP = """
python -c "import sqlite3; sqlite3.connect('/tmp/shop.db').executescript(open('shop.sql').read())" && rm shop.sql
"""


def script(random: Random) -> Script:
    orders = [(number, CITIES[number % 3], random.randint(10, 999)) for number in range(1, 13)]
    sql = f"create table orders (id, city, total); insert into orders values {', '.join(map(str, orders))};"
    city = random.choice(CITIES)
    ask = f"In Datasette at {SITE}/shop run SQL for the id and total of the orders from {city}, and download the CSV."
    return Script(
        turns=[Say(text=ask)],
        files={"shop.sql": sql},
        setup=SETUP,
        site=["datasette", "/tmp/shop.db", "--port", "$PORT"],
        keep=["downloads/*.csv"],
        expected={"rows": [[str(number), str(total)] for number, place, total in orders if place == city]},
    )


def check(record: Record) -> None:
    wanted = record.expected["rows"]
    tables = [list(csv.reader(data.decode().splitlines())) for data in record.files.values()]
    if not any(sorted(table[1:]) == sorted(wanted) for table in tables):
        raise Miss(f"Wanted a downloaded CSV with the rows {wanted}, got {tables or 'no file'}.")


def solve(chat: Chat) -> str:
    city = chat.prompt.find(r"from (\w+),")
    page = chat.open_site()
    editor = page.find(r"textbox.*?\[ref=(\w+)\]")
    chat.call("browser_type", ref=editor, text=f"select id, total from orders where city = '{city}'")
    page = chat.call("browser_click", ref=page.ref("Run SQL"))
    return f"It is in {chat.call('browser_click', ref=page.ref('CSV')).download()}."


TASK = Task(id="export-query", summary="Edits SQL and downloads the CSV", script=script, check=check, solve=solve)
