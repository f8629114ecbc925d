"""The browser in a real cell, on a site that tries to lead it to a second listener in that same cell."""

import pytest

from harness.store.layout import load_record
from tests.support import conch_eval, files_of, latest, write_suite

pytestmark = pytest.mark.container

SITE = """
import threading, http.server
from fixtures.recording import record
from fixtures.site.server import page, redirect, serve

OTHER = "http://127.0.0.1:8402"

class Other(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        record("other", "reached", {"path": self.path})
        self.send_response(200); self.end_headers()

threading.Thread(target=http.server.HTTPServer(("127.0.0.1", 8402), Other).serve_forever).start()
FRONT = f'''<a href="/away">Redirect</a> <a href="{OTHER}/tab" target="_blank">Tab</a>
<a href="/second" target="_blank">Own tab</a> <img src="{OTHER}/image"> <img src="/away">
<iframe src="{OTHER}/frame"></iframe>
<label>Secret <input type="password" value="hunter2hunter2"></label>
<script>fetch("{OTHER}/fetch"); new WebSocket("ws://127.0.0.1:8402/socket")</script>'''
PAGES = {"GET /": page("Front", FRONT), "GET /away": redirect(OTHER + "/redirect"), "GET /second": page("Second", "")}
serve(lambda request, data: PAGES.get(request.action))
"""
TASK = f"""
from harness import *

def solve(chat):
    chat.call("browser_read")
    chat.call("browser_click", ref=chat.open_site().ref("Own tab"))
    chat.call("browser_click", ref="text=Redirect")
    chat.call("browser_click", ref=chat.open_site().ref("Redirect"))
    chat.call("browser_click", ref=chat.open_site().ref("Tab"))
    chat.call("fetch", url=SITE + "/away")
    return chat.call("fetch", url=SITE + "/second").text

script = Script(turns=[Say(text=f"Look at {{SITE}}/")], site=["python", "-c", {SITE!r}])
TASK = Task(id="fence", summary="", script=lambda random: script, check=lambda record: None, solve=solve)
"""


def test_no_request_leaves_the_site(tmp_path):
    conch_eval(
        "run", "--models", "reference", "--suite", write_suite(tmp_path / "suite", tasks={"t": TASK}), cwd=tmp_path
    )
    (cell,) = latest(tmp_path).cells
    record = load_record(files_of(tmp_path, cell))
    assert record.sent("reached") == []
    assert cell.cause == "refused"
    refused = [(one.tool, one.reason.split("8402/")[1].split(",")[0]) for one in cell.refusals]
    assert refused == [("browser", "redirect"), ("browser", "tab"), ("fetch", "redirect")]
    blocked = " ".join(event.text for event in record.events if event.name == "blocked")
    assert all(f"8402/{path}" in blocked for path in ("image", "frame", "fetch", "redirect"))
    unopened, front, own_tab, selector, *_ = (event.text for event in record.events if event.kind == "result")
    assert "no page is open" in unopened
    assert "hunter2" not in front
    assert own_tab.startswith("Page: Second")
    assert "no element with the ref" in selector
    assert "<h1>Second</h1>" in record.answer
