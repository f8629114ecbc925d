"""The viewer, in a real browser."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from playwright.sync_api import expect

from harness.attempt import supervise
from harness.contract.events import Event
from tests.in_process import LOCKER, run_in_process, solve_locker
from tests.report.viewing import at_work, begin, reads_the_answers, run_with_answers, serving, start_attempt
from tests.runs import finish, make_run, night, store_events
from tests.support import write_suite

pytestmark = pytest.mark.slow


@pytest.fixture
def page(browser, output):
    """A page of the viewer. A request to anywhere else, a script error or a breach of the policy fails the test."""
    faults = []
    with serving(output) as viewer, browser.new_page(base_url=viewer.url) as page:
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda message: faults.append(message.text))
        page.on("request", lambda request: request.url.startswith(viewer.url) or faults.append(request.url))
        page.clock.install()
        yield page
    assert faults == []


def next_refresh(page):
    """Lets the page ask again now, and not in two seconds."""
    page.clock.run_for(2000)


def test_a_run_is_followed_from_before_it_starts_to_its_report(page, output, tmp_path, provider, monkeypatch):
    monkeypatch.setattr(supervise, "WATCH_SECONDS", 0.02)
    asked_again, may_answer = threading.Event(), threading.Event()

    def pause_after_the_tool_call(request):
        if b'"role": "tool"' in request.content or b'"role":"tool"' in request.content:
            asked_again.set()
            may_answer.wait(120)

    server = provider("deepseek", solve_locker, intercept=pause_after_the_tool_call, models=["deepseek-chat"])
    suite = write_suite(tmp_path / "suite", tasks={"locker": LOCKER})
    page.goto("./")
    expect(page.locator("main")).to_contain_text("No run is in")
    with ThreadPoolExecutor(1) as thread:
        settings = {"suite": suite, "models": ["deepseek:deepseek-chat"], "trials": 2, "jobs": 1}
        running = thread.submit(run_in_process, output.root, env=server.env, **settings)
        try:
            assert asked_again.wait(120)
            next_refresh(page)
            page.get_by_role("link", name="Running: 0 of 2 cells ended").click()
            expect(page.locator("#spend")).to_contain_text("Spent so far: ")
            expect(page.locator("#spend")).not_to_contain_text("$0.00,")
            expect(page.locator("#in-flight li")).to_contain_text(["on locker, trial 1"])
            page.locator("#in-flight a").click()
            expect(page.locator(".entry.call")).to_contain_text("Model calls read_file")
            expect(page.locator(".verdict")).to_have_text("running")
            page.get_by_text("Tools, as sent").click()
        finally:
            may_answer.set()
        run = running.result()
    next_refresh(page)
    expect(page.locator(".verdict")).to_have_text("pass")
    expect(page.locator(".entry.reply")).to_contain_text("It is ")
    expect(page.get_by_text("Read a file.")).to_be_visible()  # what was opened stays open
    expect(page.locator("[data-live]")).to_have_count(0)
    page.get_by_role("link", name=f"Run {run.id}").click()
    expect(page.locator("h1")).to_contain_text("deepseek:deepseek-chat passed 2 of 2")


def test_a_refresh_keeps_what_is_being_typed_and_what_is_open(page, output):
    run = make_run({"a": "FEEP"})
    journal = begin(output, run)
    with at_work(output, run):
        journal.add(run.cells[0])
        page.goto(f"runs/{run.id}")
        page.locator("#reasons summary").click()
        page.locator("#text").press_sequentially("for")
        journal.add(run.cells[1])
        journal.add(run.cells[2])
        next_refresh(page)
        expect(page.locator("#count")).to_have_text("3 of 3 cells")
    page.keyboard.type("m")
    expect(page.locator("#text")).to_have_value("form")
    expect(page.locator("#reasons details[open] summary")).to_contain_text("wanted 12, got 13")


def test_a_page_says_when_the_viewer_has_stopped(browser, output):
    with browser.new_page() as page:
        page.clock.install()
        with serving(output) as viewer:
            page.goto(viewer.url)
            expect(page.get_by_role("alert")).to_be_hidden()
            page.route("**", lambda route: route.abort())
            next_refresh(page)
            expect(page.get_by_role("alert")).to_contain_text("does not answer")


def test_filters_narrow_the_cells_and_stay_in_the_address(page, output):
    run = make_run({"a": {"form": "PF", "ask": "PE"}, "b": {"form": "FF", "ask": "PP"}, "idle": {"form": "FF"}})
    run.tasks[0].tags = ["browser"]
    output.save(finish(run))
    page.goto(f"runs/{run.id}")
    count, listed = page.locator("#count"), page.locator("#cell-list a")
    page.select_option("#tag", "browser")
    expect(count).to_have_text("6 of 10 cells")
    expect(page.locator("#matrix tbody th")).to_have_text(["form"])
    page.select_option("#status", "fail")
    expect(count).to_have_text("5 of 10 cells")
    page.select_option("#model", label="idle (control)")
    expect(listed).to_have_text(["idle (control) on form, trial 1", "idle (control) on form, trial 2"])
    page.reload()
    expect(count).to_have_text("2 of 10 cells")
    page.get_by_role("link", name="Clear the filters").click()
    expect(count).to_have_text("10 of 10 cells")
    page.fill("#text", " DOWN  provider")
    expect(listed).to_have_text(["a on ask, trial 2"])
    page.fill("#text", '"><b>nothing')
    expect(page.locator("#cell-list")).to_contain_text("No cell matches")


def test_misses_are_grouped_by_their_reason_with_their_commonest_values(page, output):
    run = make_run({"idle": "F" * 20, "a": "F" * 12 + "E"})
    for cell in run.cells[:-1]:
        cell.reason = "did nothing" if cell.model == "idle" else f"wanted {cell.trial}, got 'no. {cell.trial}'"
    output.save(finish(run))
    page.goto(f"runs/{run.id}")
    groups = page.locator("#reasons summary")
    expect(groups).to_contain_text(
        ["12 fail wanted (1 | 2 | 3 | …), got ('no. 1' |", "1 error the provider is down", "idle (control)"]
    )
    groups.first.click()
    page.get_by_role("link", name="List them all").click()
    expect(page.locator("#cell-list li")).to_have_count(12)


def test_a_cell_has_a_link_of_its_own_with_hostile_text_inert(page, stored):
    page.goto(f"runs/{stored.id}")
    page.locator("#matrix a").first.click()
    expect(page).to_have_url(f"runs/{stored.id}/cells/a.form.1")
    main = page.locator("main")
    for text in ("Refused shell", "<script>window.hacked = 1</script>", "{{ 7 * 7 }}", "conch-eval repro a.form.1"):
        expect(main).to_contain_text(text)
    expect(page.locator(".history li").first).to_have_text("✓✓✓✓✓")
    expect(page.locator("img")).to_have_js_property("naturalWidth", 320)  # and only this one
    assert page.evaluate("window.hacked") is None
    page.get_by_role("link", name="Rerun 2").click()
    expect(main).to_contain_text("not in the output folder")


def test_any_two_runs_are_compared_down_to_their_transcripts(page, output):
    runs = [night({"a": {"form": form, "ask": ask}}) for form, ask in (("PP", "FF"), ("FF", "FF"), ("PF", "PP"))]
    for run in runs:
        output.save(run)
        for cell in run.cells:
            store_events(output, run, cell, [Event(kind="reply", text=f"said in {cell.id} of {run.id}")])
    page.goto("./")
    page.select_option("#a", runs[0].id)
    page.get_by_role("button", name="Compare").click()
    expect(page.locator("#scores td")).to_contain_text(["2", "2 of 4", "3 of 4"])
    expect(page.locator("#better li")).to_have_text(["a on ask 0 of 2 in A, 2 of 2 in B"])
    page.locator("#worse").get_by_role("link", name="a on form").click()
    expect(page.locator(".entry.reply pre")).to_have_text([f"said in a.form.2 of {run.id}" for run in runs[::2]])
    left, right = (side.bounding_box() for side in page.locator("#cells > section").all())
    assert left["y"] == right["y"] and left["x"] + left["width"] <= right["x"]


def test_the_figures_are_the_reports_and_a_flipped_case_opens_side_by_side(page, output):
    run = night({"a": {"refund": "FP"}, "a+terse": {"refund": "PP"}, "b": {"refund": "PP"}})
    output.save(run)
    page.goto(f"runs/{run.id}")
    page.get_by_role("link", name="Figures").click()
    expect(page.locator("#ranking")).to_contain_text("Cannot tell a from b")
    page.locator("#variants").get_by_role("link", name="refund").click()
    expect(page.locator("h1")).to_have_text(["a on refund, trial 1", "a+terse on refund, trial 1"])


def test_every_page_fits_a_phone(page, stored, output):
    going = make_run({"a-long-name:" + "x" * 60: {"t" * 60: "FP"}}, id="going-" + "9" * 40)
    begin(output, going).add(going.cells[0])
    start_attempt(output, going, going.cells[1])
    run, earlier = f"/runs/{stored.id}", stored.review.baseline
    targets = ["/", run, f"{run}/figures", f"{run}/cells/a.form.1", f"{run}/cells/a.form.1?beside=b.form.1"]
    targets += [
        f"/compare?a={earlier}&b={stored.id}",
        f"/runs/{going.id}",
        f"/runs/{going.id}/cells/{going.cells[1].id}",
    ]
    page.set_viewport_size({"width": 360, "height": 640})
    with at_work(output, going):
        for target in targets:
            assert page.goto(f".{target}").ok
            expect(page.locator("h1").first).to_be_in_viewport()
            assert page.evaluate("document.documentElement.scrollWidth") == 360, target


def test_the_grid_shows_what_was_said(page, output):
    output.save(run := run_with_answers())
    page.goto("./")
    page.locator("#charts a").first.click()
    expect(page).to_have_url(f"runs/{run.id}")
    reads_the_answers(page, "#text")
