"""The browser's tools on pages with the habits of real ones, in this machine's Chromium."""

import json
import re
import shutil
from pathlib import Path

import pytest

from conch.events import Note
from conch.tools import browser, downloads, page_activity
from tests.conch.browsing import Browsing, Reply

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("chromium")]

CSV = Reply("a,b\r\n1,2\r\n", {"Content-Type": "text/csv", "Content-Disposition": 'attachment; filename="sales.csv"'})
SAY = "<p id=out></p><script>const say = text => out.textContent = 'Said ' + text</script>"


@pytest.fixture(scope="module")
def shared(tmp_path_factory, chromium):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("conch.tools.chromium.EXECUTABLE", chromium)
        browsing = Browsing(tmp_path_factory.mktemp("home"))
        yield browsing
        browsing.close()


@pytest.fixture
def web(shared):
    shutil.rmtree(shared.home.workspace)
    shared.home.workspace.mkdir()
    yield shared
    assert shared.other.requests == {}
    shared.reset()


def only_ref(page, role):
    (ref,) = re.findall(rf"- {role} .*?\[ref=(\w+)\]", page.text)
    return ref


def test_the_definitions_suit_a_small_context(web):
    sent = [[tool.name, tool.description, tool.schema] for tool in web.browser.tools()]
    assert len(sent) == 13 and len(json.dumps(sent)) < 2200


@pytest.mark.parametrize("accept", [True, False])
def test_a_confirm_is_told_and_answered(web, accept):
    page = web.open(f"""<button onclick="say(confirm('Delete it?'))">Delete</button>{SAY}""")
    asked = web.do("click", ref=page.ref("Delete")).text
    assert "confirm dialog is open: Delete it?" in asked and "browser_dialog" in asked
    assert web.do("read").text == asked
    assert "Delete it?" in web.fails("click", ref=page.ref("Delete"))
    assert f"Said {json.dumps(accept)}" in web.do("dialog", accept=accept).text
    assert "no dialog is open" in web.fails("dialog", accept=True)


def test_a_prompt_as_the_page_loads_and_the_dialog_after_it_are_answered(web):
    page = web.open(f"{SAY}<script>const name = prompt('Name?'); say(name + prompt('Age?', '7'))</script>")
    assert "prompt dialog is open: Name?" in page.text
    assert "Age?" in web.do("dialog", accept=True, text="Ada").text
    assert "Said Ada7" in web.do("dialog", accept=True).text


def test_an_alert_is_told_and_closed(web):
    page = web.open(f"""<button onclick="alert('Code 41'); say('on')">Go</button>{SAY}""")
    after = web.do("click", ref=page.ref("Go")).text
    assert "Code 41" in after and "Said on" in after
    assert "Said on" in web.do("dialog", accept=True).text


def test_a_search_box_with_no_button_and_the_way_back(web):
    page = web.open("<title>Front</title><form action=found><input name=q aria-label=Search></form>", found="Tents")
    assert "no earlier page" in web.fails("back")
    web.do("type", ref=page.ref("Search"), text="tent")
    assert "is no key" in web.fails("press", key="Control+Nonsense")
    found = web.do("press", key="return").text
    assert "/found?q=tent" in found and "Tents" in found
    assert web.do("back").text.startswith("Page: Front")


def test_back_follows_a_page_that_changes_its_own_address(web):
    go = "history.pushState(0, '', '/two'); say('two')"
    page = web.open(f"""<button onclick="{go}">Next</button>{SAY}<script>onpopstate = () => say('one')</script>""")
    web.do("click", ref=page.ref("Next"))
    assert "Said one" in web.do("back").text


MENUS = {
    "style": "<style>li a {display: none} li:hover > a {display: block}</style><ul><li>Account<a href=bills>Bills</a>",
    "listener": """<p>Your <span id=menu>Account</span> <a id=item href=bills hidden>Bills</a></p>
        <script>menu.addEventListener('mouseenter', () => setTimeout(() => item.hidden = false, 300))</script>""",
}


@pytest.mark.parametrize("menu", MENUS)
def test_a_menu_opens_on_hover(web, menu):
    page = web.open(MENUS[menu], bills="Two bills")
    assert "Bills" not in page.text
    page = web.do("hover", ref=page.ref("Account"))
    assert "Two bills" in web.do("click", ref=page.ref("Bills")).text


DOWNLOADS = {
    "link": "<a href=sales>Export</a>",
    "attribute": "<a href=sales download>Export</a>",
    "tab": "<a href=sales target=_blank>Export</a>",
    "window": """<button onclick="window.open('sales')">Export</button>""",
    "form": "<form method=post action=sales><button>Export</button></form>",
    "frame": """<iframe srcdoc="<a href=sales>Export</a>"></iframe>""",
    "blob": """<button onclick="fetch('sales').then(got => got.blob()).then(blob => Object.assign(
        document.createElement('a'), {href: window.URL.createObjectURL(blob), download: 'sales.csv'}).click())"
        >Export</button>""",
}


@pytest.mark.parametrize("way", DOWNLOADS)
def test_a_download_that_needs_the_cookie_is_saved_and_named(web, way):
    front = Reply(f"<title>Front</title>{DOWNLOADS[way]}", {"Set-Cookie": f"way={way}; HttpOnly"})
    page = web.open(front, sales=Reply(CSV.body, CSV.headers, seconds=0.6))
    page = web.do("click", ref=page.ref("Export"))
    assert page.download() == "downloads/sales.csv" and "Page: Front" in page.text
    assert (web.home.workspace / page.download()).read_bytes() == CSV.body.encode()
    assert web.site.requests["/sales"]["Cookie"] == f"way={way}"


def test_a_csv_file_that_is_served_as_text_is_shown_by_its_lines_and_saved_too(web):
    plain = Reply(CSV.body, {"Content-Type": "text/plain"})
    page = web.open("<a href=rows.csv?all>CSV</a>", **{"rows.csv": plain, "notes.txt": plain})
    page = web.do("click", ref=page.ref("CSV"))
    assert page.text.endswith("\na,b\n1,2") and page.download() == "downloads/rows.csv"
    assert (web.home.workspace / page.download()).read_bytes() == CSV.body.encode()
    assert "Downloaded" not in web.visit("/notes.txt").text


def test_a_download_replaces_nothing_stays_in_its_folder_and_has_a_limit(web, monkeypatch):
    climbing = Reply("x", {"Content-Disposition": 'attachment; filename="../../mcp.json"'})
    assert web.open(CSV, climbing=climbing).download() == "downloads/sales.csv"
    assert web.visit("/").download() == "downloads/sales-2.csv"
    assert Path(web.visit("/climbing").download()).parent == Path("downloads")
    monkeypatch.setattr(downloads, "MAX_DOWNLOAD_BYTES", 5)
    assert "was not saved: it is over" in web.visit("/").text
    assert len(list(web.home.workspace.glob("downloads/*"))) == 3


LATE = {
    "request": "<h1>Stock</h1><script>fetch('slow').then(got => got.text()).then(say)</script>",
    "timer": "<h1>Stock</h1><script>setTimeout(say, 700, 'late')</script>",
    "blank": "<script>setTimeout(say, 1500, 'late')</script>",
    "loading": "<p id=wait>Loading…</p><script>setTimeout(() => { wait.remove(); say('late') }, 1500)</script>",
}


@pytest.mark.parametrize("way", LATE)
def test_a_page_that_draws_late_is_waited_for(web, way):
    assert "Said late" in web.open(SAY + LATE[way], slow=Reply("late", seconds=3)).text


def test_a_page_that_never_rests_is_read_at_the_bound_and_holds_up_only_one_action(web, monkeypatch):
    monkeypatch.setattr(page_activity, "LOADING_SECONDS", 2)
    monkeypatch.setattr(page_activity, "DRAWING_SECONDS", 0.2)
    restless = "<script>setInterval(() => say(Date.now()), 20); fetch('poll')</script>"
    page = web.open(f"""<button onclick="fetch('poll?2')">Go</button>{SAY}{restless}""", poll=Reply(seconds=60))
    assert "still loading" in page.text
    assert "still loading" not in web.do("click", ref=page.ref("Go")).text


def test_a_text_is_waited_for_within_a_bound(web, monkeypatch):
    page = web.open("""<button onclick="setTimeout(() => this.outerHTML = 'Job <b>done</b>', 2500)">Go</button>""")
    web.do("click", ref=page.ref("Go"))
    assert "done" in web.do("wait", text="job DONE").text
    monkeypatch.setattr(browser, "WAIT_SECONDS", 0.1)
    missed = web.fails("wait", text="generic")
    assert "did not appear" in missed and "Job" in missed


# Like CodeMirror, it keeps its text to itself, and takes keys through a small empty field.
CODE_EDITOR = """<textarea id=keys style="height: 1em"></textarea><script>let text = 'old', all = false; say(text);
    keys.onkeydown = event => { if (event.ctrlKey && event.key === 'a') all = true };
    keys.oninput = () => { say(text = keys.value + (all ? '' : text)); keys.value = ''; all = false }</script>"""
EDITORS = {
    "plain": "<div contenteditable oninput='say(this.innerText)'>old</div>",
    "empty": "<div contenteditable oninput='say(this.innerText)'></div>",
    "rich": "<div contenteditable role=textbox oninput='say(this.innerText)'><p>old <b>bold</b></p><p>old</p></div>",
    "frame": """<iframe srcdoc="<body contenteditable oninput='parent.out.textContent = `Said ` + this.innerText'>old">
        </iframe>""",
    "code": CODE_EDITOR,
}


@pytest.mark.parametrize("editor", EDITORS)
def test_typing_replaces_an_editors_text(web, editor):
    page = web.open(SAY + EDITORS[editor])
    assert ("old" in page.text) == (editor != "empty")
    web.do("type", ref=only_ref(page, "textbox"), text="new text")
    after = web.do("read").text
    assert re.search(r"Said new text$", after, re.MULTILINE) and "old" not in after
    assert editor == "code" or re.search(r"textbox \[ref=\w+\]: new text$", after, re.MULTILINE)


def test_typing_at_the_box_around_an_editor_reaches_the_editor(web):
    page = web.open(f"{SAY}<div role=group aria-label=Query>{CODE_EDITOR}</div>")
    assert "Said new" in web.do("type", ref=page.ref("Query"), text="new").text


def test_a_list_that_filters_on_each_key_sees_the_typing(web):
    page = web.open(f"<input aria-label=Filter onkeyup='say(this.value)'>{SAY}")
    assert "Said te" in web.do("type", ref=page.ref("Filter"), text="te").text


def test_a_canvas_is_marked_and_the_page_is_left_as_it_was(web):
    show = "say(box.innerHTML.replaceAll('<', ''))"
    page = web.open(
        f"""<p id=box><canvas></canvas><input type=file hidden></p><a href=# onclick="{show}">Go</a>{SAY}"""
    )
    assert "[canvas: browser_screenshot shows it]" in page.text and "[box=" not in page.text
    after = web.do("click", ref=page.ref("Go")).text
    assert "role=" not in after and "style=" not in after and "hidden=" in after


CHOSEN = "type=file onchange='this.files[0].text().then(say)'"
FILE_INPUTS = {
    "plain": f"<label>Receipt <input {CHOSEN}></label>",
    "label": f"<label for=file>Receipt</label><input id=file style='display: none' {CHOSEN}>",
    "button": f"<button onclick='file.click()'>Receipt</button><input id=file hidden {CHOSEN}>",
    "area": f"<div onclick='file.click()'>Receipt</div><input id=file hidden {CHOSEN}>",
}


@pytest.mark.parametrize("style", FILE_INPUTS)
def test_a_file_input_takes_a_file_and_shows_it(web, style):
    (web.home.workspace / "taxi.txt").write_text("paid")
    page = web.open(FILE_INPUTS[style] + SAY)
    assert "[file input: empty]" in page.text
    assert "Use browser_upload" in web.do("click", ref=page.ref("Receipt")).text
    after = web.do("upload", ref=page.ref("Receipt"), path="taxi.txt").text
    assert after.startswith("Chose taxi.txt.\nPage:") and "[file input: taxi.txt]" in after and "Said paid" in after


TICK_BOXES = {
    "hidden": "<label><input type=checkbox style='display: none'><span>Gift wrap</span></label>",
    "link": "<label><input type=checkbox style='display: none'><a href=terms>Gift wrap</a></label>",
    # As in React Aria, which Streamlit uses.
    "pressed": """<label onclick="return false" onpointerup="control.checked = true"><input type=checkbox
        style="position: absolute; clip-path: inset(50%)">Gift wrap</label>""",
}


@pytest.mark.parametrize("style", TICK_BOXES)
def test_a_styled_tick_box_is_ticked(web, style):
    assert '"Gift wrap" [checked]' in web.do("click", ref=web.open(TICK_BOXES[style]).ref("Gift wrap")).text


def test_an_option_is_chosen_in_a_list_that_the_page_draws(web):
    page = web.open(f"""<div role=combobox aria-label=Size onclick="sizes.hidden = false">Choose</div>
        <ul id=sizes role=listbox hidden onclick="say(event.target.innerText)"><li role=option>S<li role=option>L</ul>
        {SAY}""")
    assert "it has: S, L" in web.fails("select", ref=page.ref("Size"), option="M")
    assert "Said L" in web.do("select", ref=page.ref("Size"), option="l").text


WINDOWS = {
    "script": """<button onclick="window.open('second', 'picker', 'width=400')">Open</button>""",
    "link": "<a href=second target=picker>Open</a>",
    "form": "<form action=second target=_blank><button>Open</button></form>",
}


@pytest.mark.parametrize("way", WINDOWS)
def test_a_new_window_is_followed_and_left_by_going_back(web, way):
    page = web.open(f"<title>Front</title>{WINDOWS[way]}", second=Reply("<title>Second</title>Hello", seconds=0.5))
    opened = web.do("click", ref=page.ref("Open")).text
    assert opened.startswith("Page: Second") and "new tab" in opened
    back = web.do("back").text
    assert back.startswith("Page: Front") and "new tab" not in back


def test_a_window_that_is_written_by_its_opener_and_closes_itself(web):
    script = """<script>function pick() {
        const picker = window.open().document;
        picker.write(`<button onclick="opener.out.append('Picked'); window.close()">Blue</button>`)
    }</script>"""
    page = web.open(f"<button onclick='pick()'>Open</button>{SAY}{script}")
    page = web.do("click", ref=page.ref("Open"))
    assert "Picked" in web.do("click", ref=page.ref("Blue")).text


FORM = """<input aria-label=Name><input type=password aria-label=Secret value=hunter2>
    <button onclick="this.after('Hello ' + this.parentNode.firstChild.value)">Greet</button>"""
NESTED = {
    "frames": "<iframe src=outer></iframe><div style='height: 9000px'></div><iframe loading=lazy src=far></iframe>",
    "shadow": f"<div id=host></div><script>host.attachShadow({{mode: 'open'}}).innerHTML = `{FORM}`</script>",
    "closed": f"<div id=host></div><script>host.attachShadow({{mode: 'closed'}}).innerHTML = `{FORM}`</script>",
}


@pytest.mark.parametrize("place", NESTED)
def test_a_form_in_frames_or_a_shadow_root_is_used_with_its_password_masked(web, place):
    page = web.open(NESTED[place], outer="<iframe src=inner></iframe>", inner=FORM)
    assert "hunter2" not in page.text and "••••" in page.text
    web.do("type", ref=page.ref("Name"), text="Ada")
    assert "Hello Ada" in web.do("click", ref=page.ref("Greet")).text
    assert "no element with the ref" in web.fails("click", ref="f999e1")
    assert not re.search(r"e\d", web.fails("click", ref="submit"))  # a model would copy an example that is not there


@pytest.mark.parametrize("place", NESTED)
def test_a_styled_tick_box_and_a_file_input_are_known_in_frames_or_a_shadow_root(web, place):
    controls = TICK_BOXES["pressed"] + "<input type=file aria-label=Receipt>"
    page = web.open(NESTED[place].replace(FORM, controls), outer="<iframe src=inner></iframe>", inner=controls)
    page = web.do("click", ref=page.ref("Gift wrap"))
    assert '"Gift wrap" [checked]' in page.text
    assert "browser_upload" in web.do("click", ref=page.ref("Receipt")).text


def test_a_long_page_is_read_in_parts(web):
    web.browser.result_bytes = 4000
    rows = "".join(f"<p>Row {number} é</p>" for number in range(600))
    parts = [web.open(f"""<title>Long</title>{rows}<button onclick="say('last')">End</button>{SAY}""")]
    while onward := re.search(r"browser_read with part=(\d+)", parts[-1].text):
        parts.append(web.do("read", part=int(onward[1])))
    assert len(parts) > 3 and all(len(part.text.encode()) <= 4000 for part in parts)
    assert all(part.text.startswith("Page: Long") for part in parts)
    assert re.findall(r"Row (\d+)", "".join(part.text for part in parts)) == [str(number) for number in range(600)]
    assert f"its last is part {len(parts)}" in web.fails("read", part=99)
    assert "Row 300 " in web.do("wait", text="Row 300").text
    assert "Said last" in web.do("click", ref=parts[-1].ref("End")).text


WAYS_OUT = {
    "window": """<button onclick="window.open('OTHER/window')">Go</button>""",
    "window-redirect": """<button onclick="window.open('away')">Go</button>""",
    "download": "<a href=OTHER/file download>Go</a>",
    "download-redirect": "<a href=away download>Go</a>",
    "from-frame": """<iframe srcdoc="<a href=OTHER/top target=_top>Go</a>"></iframe>""",
}


@pytest.mark.parametrize("way", WAYS_OUT)
def test_each_way_to_another_origin_is_refused_and_leaves_the_site_in_reach(web, way, monkeypatch):
    away = Reply(status=302, headers={"Location": f"{web.other.url}/file"})
    page = web.open("<title>Front</title>" + WAYS_OUT[way].replace("OTHER", web.other.url), away=away)
    monkeypatch.setattr(web.site, "guarded", False)
    assert "not an allowed origin" in web.fails("click", ref=page.ref("Go"))
    assert web.refusals and all(web.other.url in reason for reason in web.refusals)
    assert web.do("read" if way.startswith("window") else "back").text.startswith("Page: Front")
    assert not list(web.home.workspace.iterdir())


def test_a_download_that_is_asked_for_again_with_the_sites_key_follows_no_redirect(web):
    page = web.open(WAYS_OUT["download-redirect"], away=Reply(status=302, headers={"Location": web.other.url}))
    assert "not saved: the site answered 302" in web.do("click", ref=page.ref("Go")).text


def test_a_key_a_dialog_and_back_cannot_lead_to_another_origin(web):
    front = f"""<form action={web.other.url} onsubmit="return confirm('Sure?')"><input aria-label=Search></form>"""
    web.do("type", ref=web.open(front, second="Second").ref("Search"), text="x")
    assert "Sure?" in web.do("press", key="Enter").text
    assert "not an allowed origin" in web.fails("dialog", accept=True)
    web.visit("/second")
    assert "not an allowed origin" in web.fails("back")


def test_a_frame_that_is_led_to_another_origin_is_blocked_and_noted(web):
    page = web.open(f"""<iframe srcdoc="<a href={web.other.url}/framed>Go</a>"></iframe>""")
    web.do("click", ref=page.ref("Go"))
    assert any(isinstance(event, Note) and "/framed" in event.text for event in web.events)
