"""The viewer's guards and its reading of an output folder, over HTTP on loopback."""

import html
import http.client
import os
import re
import select
import shutil
import signal
import subprocess
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from harness.contract.events import EVENTS, Event
from harness.locks import LOCK
from harness.store.journal import JOURNAL, PLAN
from harness.store.layout import Output
from tests.report.viewing import at_work, begin, serving, start_attempt
from tests.runs import finish, make_run, night, store_events
from tests.support import COMMAND, ROOT, command_environment, conch_eval

SECRET = "not-to-be-served"


def ask(url, target, method="GET", hosts=("127.0.0.1",)):
    """Sends the target just as it is written, which a browser or httpx would tidy. Links come without the token."""
    port, token = urlsplit(url).port, urlsplit(url).path.rstrip("/")
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=60)
    connection.putrequest(method, token + target, skip_host=True)
    for host in hosts:
        connection.putheader("Host", host)
    connection.endheaders()
    response = connection.getresponse()
    response.text = response.read().decode()
    assert not re.search(rf'(href|action)="(?!{token}/)/', response.text)
    response.text = response.text.replace(f'="{token}/', '="/')
    connection.close()
    return response


@pytest.fixture
def get(output):
    with serving(output) as viewer:
        yield lambda *arguments, **options: ask(viewer.url, *arguments, **options)


def words(response):
    """The text of a page."""
    return " ".join(html.unescape(re.sub(r"<[^>]+>", " ", response.text.partition("<main>")[2])).split())


def every_page(get, *more):
    """Follows every link from the first page, and returns each page by its address."""
    pages, waiting = {}, ["/", *more]
    while waiting:
        target = waiting.pop()
        if target not in pages:
            pages[target] = get(target)
            waiting += map(html.unescape, re.findall(r'href="(/[^"#]*)', pages[target].text))
    return pages


def test_it_listens_on_loopback_alone(output):
    with serving(output) as viewer:
        assert viewer.socket.getsockname()[0] == "127.0.0.1"


def test_only_this_machines_own_names_are_answered(get, stored):
    for host in ("127.0.0.1:80", "localhost", "LOCALHOST:9000", "[::1]:9000"):
        assert stored.id in get("/", hosts=[host]).text
    foreign = ["other.invalid", "localhost.other.invalid", "127.0.0.1.other.invalid:80", "localhost:80@other.invalid"]
    for hosts in [*([host] for host in foreign), [], [""], ["localhost", "other.invalid"]]:
        response = get(f"/runs/{stored.id}", hosts=hosts)
        assert response.status == 403 and stored.id not in response.text and "invalid" not in response.text


def test_nothing_is_answered_without_the_token_which_is_new_at_each_start(output, stored):
    with serving(output) as viewer, serving(output) as another:
        origin, token = viewer.url.removesuffix(viewer.root), viewer.root.strip("/")
        assert stored.id in ask(viewer.url, "").text
        for target in ("/", f"/runs/{stored.id}", another.root, f"/{token[:-1]}/", f"/{token}x/", f"/?{token}"):
            for hosts in (["127.0.0.1"], ["other.invalid"]):
                response = ask(origin, target, hosts=hosts)
                assert response.status == 403 and stored.id not in response.text and token not in response.text


def test_a_page_may_load_nothing_from_outside_and_no_other_site_may_frame_or_read_it(get, stored):
    for page in every_page(get, "/nowhere").values():
        policy = page.headers["Content-Security-Policy"]
        assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy and "http" not in policy
        assert page.headers["Cross-Origin-Resource-Policy"] == "same-origin"
        assert page.headers["Access-Control-Allow-Origin"] is None
        assert not re.search(r'(?:href|src|action)="(?!/[^/]|/"|\?|data:)', page.text)


def test_it_changes_nothing(get, stored, output):
    def state():
        paths = [output.root, *output.root.rglob("*")]
        return {path: (path.lstat().st_mtime_ns, path.lstat().st_ctime_ns, path.lstat().st_size) for path in paths}

    killed, unlocked = make_run({"a": "PP"}), make_run({"a": "P"})
    begin(output, unlocked)
    begin(output, killed).add(killed.cells[0])
    with at_work(output, killed), (output.run_folder(killed.id) / JOURNAL).open("a") as journal:
        journal.write('{"id": "half a li')
    before = state()
    pages = every_page(get)
    assert len(pages) > 30 and {page.status for page in pages.values()} == {200}
    assert {get("/", method).status for method in ("POST", "PUT", "PATCH", "DELETE")} == {405}
    assert (get("/", "HEAD").status, get("/", "HEAD").text) == (200, "")
    assert state() == before and not (output.run_folder(unlocked.id) / LOCK).exists()


def test_a_private_item_is_never_served_even_from_inside_the_folder(get, output):
    run = make_run({"a": "F"}, cell={"private": True, "reason": SECRET})
    [cell] = run.cells
    for place in (output, Output(output.root / "_local"), Output(output.root.parent / "_local")):
        store_events(place, run, cell, [Event(kind="user", text=SECRET)])
    output.save(finish(run))
    guesses = [f"/_local/runs/{run.id}/{cell.id}/1/{EVENTS}", f"/runs/{run.id}?text=served", f"/runs/{run.id}.json"]
    pages = every_page(get, *guesses)
    assert not any(SECRET in page.text for page in pages.values())
    assert "This item is private" in pages[f"/runs/{run.id}/cells/{cell.id}"].text
    assert "0 of 1 cells" in pages[guesses[1]].text


def secret_runs(output):
    """One run that has ended and one that has not, with the secret in all that a page could show of them."""
    ended, going = (make_run({"a": "FF"}, cell={"reason": SECRET}, id=name) for name in ("ended", "going"))
    output.save(finish(ended))
    begin(output, going).add(going.cells[0])
    for run in (ended, going):
        for cell in run.cells:
            store_events(output, run, cell, [Event(kind="user", text=SECRET)])


def test_no_address_names_a_file(get, stored, output):
    secret_runs(Output(output.root.parent))
    up = ["../../runs/ended", "..%2F..%2Fruns%2Fended", "%2e%2e/%2e%2e/runs/ended", str(output.root.parent / "latest")]
    targets = ["/latest.json", "/../latest.json", "//latest.json", "/runs/%00", "/runs/" + "x" * 5000, "*"]
    for name in up:
        targets += [f"/runs/{name}", f"/runs/{name}.json", f"/runs/{stored.id}/cells/{name}"]
        targets += [f"/compare?a={stored.id}&b={name}", f"/runs/{stored.id}/cells/a.form.1?beside=a.form.1&of={name}"]
    for target in targets:
        response = get(target)
        assert response.status == (404 if target.startswith("/") else 403) and SECRET not in response.text, target


@pytest.mark.parametrize(
    "linked",
    [
        "runs",
        "runs/ended.json",
        "runs/ended",
        "runs/ended/a.form.1",
        "runs/ended/a.form.1/1",
        f"runs/ended/a.form.1/1/{EVENTS}",
        "runs/going",
        f"runs/going/{JOURNAL}",
        "runs/going/a.form.2",
        "runs/going/a.form.2/1",
        f"runs/going/a.form.2/1/{EVENTS}",
    ],
)
def test_no_link_is_followed_out_of_the_folder(get, output, tmp_path, linked):
    def served():
        cells = [f"/runs/{run}/cells/a.form.{trial}" for run in ("ended", "going") for trial in (1, 2)]
        return any("elsewhere-only" in page.text for page in every_page(get, *cells).values())

    secret_runs(output)
    path, outside = output.root / linked, tmp_path / "outside"
    for file in [path] if path.is_file() else filter(os.path.isfile, path.rglob("*")):
        file.write_text(file.read_text().replace(SECRET, "elsewhere-only"))
    assert served()
    shutil.move(path, outside)
    path.symlink_to(outside)
    with serving(output) as fresh:  # the first one has already read the journal

        def get(target):
            return ask(fresh.url, target)

        assert not served()


def test_the_output_folder_itself_may_be_a_link(output, stored, tmp_path):
    (tmp_path / "link").symlink_to(output.root)
    with serving(Output(tmp_path / "link")) as viewer:
        assert "Fill in the form." in ask(viewer.url, f"/runs/{stored.id}/cells/a.form.1").text


def test_what_cannot_be_read_costs_only_itself_and_says_why(get, stored, output):
    output.run_file("damaged").write_text("{")
    output.run_file("later").write_text('{"format": 2}')
    (output.run_folder("no-plan") / PLAN).parent.mkdir()
    (output.run_folder("no-plan") / PLAN).write_text("[]")
    (output.cell_folder(stored.id, stored.cells[0]) / EVENTS).write_text("not JSON\n")
    first = words(get("/"))
    assert first.count("This run cannot be read") == 3 and "Upgrade conch-evals" in first and stored.id in first
    assert get("/runs/damaged").status == 422 and "is not a run file" in words(get("/runs/damaged"))
    assert "is damaged" in words(get(f"/runs/{stored.id}/cells/a.form.1"))
    assert "Give two different runs" in words(get(f"/compare?a={stored.id}&b={stored.id}"))
    assert "needs two runs" in words(get("/compare"))
    assert get(f"/runs/{stored.id}?page=-1&rows={'9' * 5000}&reasons=%C2%B2&status=%ff").status == 200


def test_the_runs_of_the_first_release_open():
    folders = [path.parent for path in (ROOT / "tests/released").glob("**/latest.json")]
    assert folders
    for folder in folders:
        with serving(Output(folder)) as viewer:
            pages = every_page(lambda target: ask(viewer.url, target))
        assert len(pages) > 3 and {page.status for page in pages.values()} == {200}, folder


def test_a_killed_run_is_not_shown_as_running_and_nor_are_its_old_attempts_once_it_is_resumed(get, output):
    run = make_run({"a": "PEPP"}, max_usd=5)
    journal, page = begin(output, run), f"/runs/{run.id}"
    with at_work(output, run):
        journal.add(run.cells[0])
        journal.add(run.cells[1])
        old = start_attempt(output, run, run.cells[2])
        assert "Running: 2 of 4 cells ended Spent so far: $0.27, of a budget of $5.00" in words(get(page))
    stopped = words(get(page))
    assert "Stopped: 2 of 4" in stopped and "--resume" in stopped and "interrupted a on form, trial 3" in stopped
    os.utime(old / "spec.json", (0, 0))
    output.save(finish(run.model_copy(update={"partial": "It was interrupted."})))
    with at_work(output, run):
        begin(output, run)
        start_attempt(output, run, run.cells[1], number=2, cost_usd=None)
        resumed = words(get(page))
    assert "In flight 1 running a on form, trial 2 1 request, 0 tokens, cost unknown" in resumed
    assert "Running: 1 of 4 cells ended Spent so far: $0.27 + unknown" in resumed
    assert "in a partial run" in words(get(page))


def test_long_lists_come_in_pages_that_keep_the_filters(get, output):
    run = night({"a": {f"task-{number}": "FF" for number in range(60)}, "b": "P"})
    output.save(run)
    first = get(f"/runs/{run.id}?model=a")
    following = [html.unescape(link) for link in re.findall(r'href="([^"#]*)[^"]*" rel="next"', first.text)]
    assert following == ["?model=a&rows=2", "?model=a&page=2"]
    assert "101 to 120 of 120" in words(get(f"/runs/{run.id}?model=a&page=3"))


def test_the_command_opens_a_browser_refuses_a_busy_port_and_ends_quietly(tmp_path):
    opened = tmp_path / "opened"
    os.mkfifo(opened)
    pipe = os.open(opened, os.O_RDWR)
    environment = command_environment({"BROWSER": f"sh -c 'echo $0 > {opened}' %s"})
    options = {"cwd": tmp_path, "env": environment, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([*COMMAND, "view"], **options) as viewer:
        try:
            url, port = re.search(r"http://127.0.0.1:(\d+)/\S+", viewer.stdout.readline()).group(0, 1)
            assert select.select([pipe], [], [], 60)[0]
            redirect = Path(os.read(pipe, 1000).decode().strip().removeprefix("file://"))
            assert (url in redirect.read_text(), redirect.parent.stat().st_mode & 0o777) == (True, 0o700)
            assert "No run is in .evals yet" in words(ask(url, "/"))
            second = conch_eval("view", "--port", port, "--no-open", cwd=tmp_path)
        finally:
            viewer.send_signal(signal.SIGTERM)
            os.close(pipe)
        assert (viewer.wait(), viewer.stderr.read()) == (0, "")
    assert second.returncode == 2 and "Give another --port" in second.stderr
    assert list(tmp_path.iterdir()) == [opened]
