"""The runner of a user's function, as a process of its own, against a server that plays the cell's three routes."""

import json
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from tests.support import ROOT

HELLO = {"prompt": "Hello", "system": "", "history": []}


@pytest.fixture
def play(tmp_path):
    """Gives the runner these turns, and returns what it posted, as pairs of a route and a text."""

    def play(files, turns=(HELLO,), target="fixtures/app.py:answer", flags=()):
        for name, source in ({"app.py": files} if isinstance(files, str) else files).items():
            (tmp_path / "fixtures" / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / "fixtures" / name).write_text(source)
        left, posted = list(turns), []

        class Cell(BaseHTTPRequestHandler):
            def do_GET(self):
                if left:  # and otherwise it hangs up, as a cell that has ended
                    self.send_response(200)
                    self.end_headers()
                    self.wfile.write(json.dumps(left.pop(0)).encode())

            def do_POST(self):
                posted.append((self.path, self.rfile.read(int(self.headers["content-length"])).decode()))
                self.send_response(204)
                self.end_headers()

        with HTTPServer(("127.0.0.1", 0), Cell) as server:
            threading.Thread(target=server.serve_forever, args=[0.01]).start()
            command = [sys.executable, "-I", "-S", ROOT / "harness/cell/function.py", target, *flags]  # no library
            variables = {"CONCH_URL": f"http://127.0.0.1:{server.server_port}"}
            try:
                subprocess.run(command, cwd=tmp_path, env=variables, capture_output=True, timeout=120, check=True)
            finally:
                server.shutdown()
        return posted

    return play


def test_each_turn_is_given_the_whole_chat_in_a_list_of_its_own(play):
    app = "import json\ndef answer(chat):\n  print('a log')\n  said = json.dumps(chat)\n  chat.clear()\n  return said"
    history = [
        {"role": "user", "text": "One"},
        {"role": "assistant", "text": "", "calls": [{"name": "list_files"}]},
        {"role": "assistant", "text": "Two", "calls": []},
    ]
    posted = play(app, [{"prompt": "Three", "system": "Be brief.", "history": history}, HELLO])
    assert [[(one["role"], one["content"]) for one in json.loads(text)] for _, text in posted] == [
        [("system", "Be brief."), ("user", "One"), ("assistant", "Two"), ("user", "Three")],
        [("user", "Hello")],
    ]


ASYNC = """
import asyncio
loops = []
async def answer(chat):
    loops.append(asyncio.get_running_loop())
    return f"turn {len(loops)}, {len(set(loops))} loop"
"""


def test_an_async_function_keeps_its_state_and_its_loop(play):
    assert play(ASYNC, [HELLO, HELLO]) == [("/answer", "turn 1, 1 loop"), ("/answer", "turn 2, 1 loop")]


def test_a_plain_function_may_run_a_loop_of_its_own(play):
    assert play("import asyncio\ndef answer(chat): return asyncio.run(asyncio.sleep(0, 'é'))") == [("/answer", "é")]


def test_a_package_imports_its_own_modules_and_a_method_will_do(play):
    main = "from . import a\nfrom shop import a as b\nimport top\nclass Bot:\n  answer = lambda _, chat: str(a is b)"
    files = {"src/shop/__init__.py": "", "src/shop/a.py": "", "top.py": "", "src/shop/main.py": main + "\nbot = Bot()"}
    assert play(files, target="fixtures/src/shop/main.py:bot.answer") == [("/answer", "True")]


def test_loading_alone_does_not_call_it(play):
    assert play("def answer(chat): 1 / 0", flags=["--only-load"]) == [("/answer", "")]


IN_A_GROUP = """import asyncio
async def look_up(): return {}["order"]
async def answer(chat):
    async with asyncio.TaskGroup() as group: group.create_task(look_up())
"""


@pytest.mark.parametrize(
    ("files", "reason"),
    [
        ("import json\ndef answer(chat):\n    json.loads('')", "crashed at fixtures/app.py:3: JSONDecodeError: Expect"),
        (IN_A_GROUP, "The app crashed at fixtures/app.py:2: KeyError: 'order'."),
        ("import sys\ndef answer(chat): sys.exit(3)", "at fixtures/app.py:2: SystemExit: 3."),
        ({"app.py": "import other", "other.py": "\ndef ("}, "at fixtures/other.py:2: SyntaxError"),
        ("import langchain", "app.py:1: ModuleNotFoundError: No module named 'langchain'. Add its package to image/"),
        ("from json import loads\ndef reply(chat): ...", "fixtures/app.py has no function answer. It has: reply."),
        ("def answer(question, history): ...", "must take one argument, the chat: missing a required argument"),
        ("def answer(chat): return {'text': 1}", "must return the answer as text, but it returned dict ({'text': 1})."),
        ("async def answer(chat): ...", "but it returned NoneType (None)."),
        ({"other.py": ""}, "fixtures/app.py is not in the image."),
    ],
)
def test_a_mistake_is_named(play, files, reason):
    ((route, said),) = play(files)
    assert route == "/crash" and reason in said


def test_a_file_with_the_name_of_a_loaded_module_is_not_mistaken_for_it(play):
    posted = play({"json.py": "def loads(chat): ..."}, target="fixtures/json.py:loads")
    assert posted == [("/crash", "fixtures/json.py has the name of another module, json. Rename it.")]
