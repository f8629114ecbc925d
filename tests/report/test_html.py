"""`report.html`, opened from disk in a real browser."""

import pytest
from playwright.sync_api import expect

from harness.contract.events import EVENTS, Event
from harness.report import html
from harness.report.publish import write_reports
from tests.report.viewing import reads_the_answers, run_with_answers
from tests.runs import night, store_events, store_requests


@pytest.fixture
def visit(browser, output):
    """Opens a run's report. Any request, script error or breach of the page's policy fails the test."""
    page = browser.new_page()
    faults = []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda message: faults.append(message.text))
    page.on("request", lambda request: request.url.endswith("/report.html") or faults.append(request.url))

    def open_report(run):
        write_reports(run, output)
        page.goto((output.root / "report.html").as_uri())
        return page

    yield open_report
    page.close()
    assert faults == []


def test_a_miss_opens_to_its_transcript_with_hostile_text_inert(visit, stored):
    page = visit(stored)
    page.get_by_role("button", name="a on form").first.click()
    dialog = page.get_by_role("dialog")
    for text in ("Model calls shell", "Refused shell", "<script>window.hacked = 1</script>", "{{ 7 * 7 }}"):
        expect(dialog).to_contain_text(text)
    expect(dialog).to_contain_text(f"conch-eval repro a.form.1 --run {stored.id} --out")
    expect(dialog.locator(".history li")).to_have_text(["✓✓✓✓✓", "✗ (✗✗✗✗✗✗✗✗✗✗✗✗)"])
    expect(page.locator("img")).to_have_js_property("naturalWidth", 320)  # and only this one
    assert page.evaluate("window.hacked") is None
    dialog.get_by_role("button", name="Rerun 2").click()
    expect(dialog).to_contain_text("not in the output folder")


def test_the_policy_stops_a_script_that_got_into_the_page(browser, stored, output):
    write_reports(stored, output)
    path = output.root / "report.html"
    path.write_text(path.read_text().replace("<main>", "<main><script>window.hacked = 1</script>"))
    with browser.new_page() as page:
        page.goto(path.as_uri())
        assert page.evaluate("window.hacked") is None


def test_filters_narrow_the_matrix(visit, stored):
    page = visit(stored)
    tasks = page.locator("#matrix tbody th:visible")
    for show, wanted in {"Misses": ["form"], "Errors and skips": ["ask"], "Changes": ["form", "ask"]}.items():
        page.select_option("#show", label=show)
        expect(tasks).to_have_text(wanted)
    page.fill("#task", " AS")
    expect(tasks).to_have_text(["ask"])
    page.select_option("#model", label="b")
    expect(page.locator("#count")).to_have_text("0 of 3 tasks")


def test_a_long_matrix_comes_in_pages_and_filters_reach_all_of_it(visit):
    page = visit(night({"a": {f"task-{number}": "P" for number in range(150)}}))
    tasks = page.locator("#matrix tbody th:visible")
    expect(tasks).to_have_count(100)
    page.fill("#task", "149")
    expect(tasks).to_have_text(["task-149"])
    page.fill("#task", "")
    page.click("#more")
    expect(tasks).to_have_count(150)


def test_the_keyboard_alone_reaches_a_transcript_and_comes_back(visit, stored):
    page = visit(stored)
    page.focus("#show")
    for key in ("Tab", "ArrowDown", "ArrowRight", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("#title")).to_have_text("b on ask")
    page.keyboard.press("Escape")
    expect(page.locator("#matrix button:focus")).to_contain_text("error")


def test_it_fits_a_phone_in_light_and_dark(visit, stored):
    page = visit(stored)
    page.set_viewport_size({"width": 360, "height": 640})
    expect(page.locator("h1")).to_be_in_viewport()
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    for scheme, colour in {"light": "rgb(255, 255, 255)", "dark": "rgb(20, 23, 28)"}.items():
        page.emulate_media(color_scheme=scheme)
        expect(page.locator("body")).to_have_css("background-color", colour)


def test_the_plot_has_no_control_and_no_unknown_cost(visit, stored):
    page = visit(stored)
    expect(page.locator("figcaption b")).to_have_text(["a"])
    expect(page.locator("main")).to_contain_text("some cost is unknown: b")


def test_a_run_with_nothing_measured_still_opens(visit):
    expect(visit(night({"a": "U"})).locator("h1")).to_have_text("Nothing was measured")


def test_misses_get_the_room_first_and_the_page_says_what_did_not_fit(output, monkeypatch):
    monkeypatch.setattr(html, "TEXT_ROOM", 1)
    run = night({"a": "PPF"})
    for cell in run.cells:
        store_events(output, run, cell, [Event(kind="user", text=f"said in {cell.id}")])
    write_reports(run, output)
    page = (output.root / "report.html").read_text()
    assert "said in a.form.3" in page and "said in a.form.1" not in page and "2 transcripts are left out" in page


def test_a_damaged_transcript_costs_only_itself(stored, output):
    (output.cell_folder(stored.id, stored.cells[0]) / EVENTS).write_text("not JSON\n")
    write_reports(stored, output)
    assert "is damaged" in (output.root / "report.html").read_text()


def test_a_flipped_case_opens_both_transcripts_side_by_side_with_their_prompts(visit, output):
    run = night({"a": {"refund": "FP"}, "a+terse": {"refund": "PP"}})
    for cell in run.cells:
        folder = store_events(output, run, cell, [Event(kind="reply", text=f"said in {cell.id}")])
        store_requests(folder, {"system": f"<b>Prompt</b> of {cell.model}.", "messages": []})
    page = visit(run)
    page.locator("#variants").get_by_role("button", name="refund").click()
    base, variant = page.locator("#cells > section").all()
    for side, model in ((base, "a"), (variant, "a+terse")):
        expect(side).to_contain_text(f"said in {model}.refund.1")
        side.get_by_text("System prompt, as sent").click()
        expect(side.get_by_text(f"<b>Prompt</b> of {model}.")).to_be_visible()
    left, right = base.bounding_box(), variant.bounding_box()
    assert left["y"] == right["y"] and left["x"] + left["width"] <= right["x"]
    page.keyboard.press("Escape")
    page.set_viewport_size({"width": 360, "height": 640})
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_the_grid_shows_what_was_said(visit):
    reads_the_answers(visit(run_with_answers()), "#task")


def test_a_run_that_stored_no_answers_shows_each_summary_and_reason(visit):
    run = night({"a": "F"})
    run.tasks[0].summary = "Fills in a form"
    page = visit(run)
    expect(page.locator("#matrix .said")).to_have_text(["Fills in a form", "wanted 12, got 13"])
    expect(page.locator("#with-text")).to_have_count(0)
