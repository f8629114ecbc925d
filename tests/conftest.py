import io
import os
import re
import shutil
import socket
import tempfile
from pathlib import Path

import pytest
from filelock import FileLock
from hypothesis import HealthCheck, settings
from PIL import Image

from harness.contract.events import Event
from harness.contract.results import Refusal
from harness.errors import SetupError
from harness.images.build import Builder
from harness.sandbox.docker.engine import DockerEngine
from harness.store.layout import Output
from harness.suite.load import load_suite
from tests.runs import HOSTILE, finish, make_run, night, store_events
from tests.support import FakeProvider, logged

PROVIDER_SETTING = re.compile(
    r"(ANTHROPIC|CLAUDE|OPENAI|CODEX|GEMINI|GOOGLE|DEEPSEEK|MISTRAL|OPENROUTER|OLLAMA|LANGFUSE|AWS|AZURE|CLOUD)"
)

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=200,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def no_real_provider(tmp_path_factory):
    """No key and no base URL, and an Ollama address on which nothing listens."""
    with pytest.MonkeyPatch.context() as patch, socket.socket() as silent:
        for name in filter(PROVIDER_SETTING.match, list(os.environ)):
            patch.delenv(name)
        silent.bind(("127.0.0.1", 0))
        patch.setenv("OLLAMA_HOST", f"127.0.0.1:{silent.getsockname()[1]}")
        # Should a cloud's library ever search for credentials, it finds no file and asks no metadata service.
        nowhere = dict.fromkeys(("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "CLOUDSDK_CONFIG"), os.devnull)
        for name, value in (nowhere | {"AWS_EC2_METADATA_DISABLED": "true", "NO_GCE_CHECK": "true"}).items():
            patch.setenv(name, value)
        patch.setenv("AZURE_TOKEN_CREDENTIALS", "EnvironmentCredential")
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))  # the record of the user's own runs
        patch.setenv("TESTCONTAINERS_RYUK_DISABLED", "true")
        yield


@pytest.fixture(scope="session")
def engine():
    try:
        return DockerEngine()
    except SetupError as error:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(str(error))


@pytest.fixture(scope="session")
def chromium():
    """The path of a browser: the cell's own where the machine has it, and else Chrome, as GitHub's runners have."""
    programs = ("chromium-headless-shell", "google-chrome", "chromium")
    program = next(filter(None, map(shutil.which, programs)), None)
    if program is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"Needs one of {', '.join(programs)} on PATH.")
    return program


@pytest.fixture(scope="session")
def build(engine):
    def build(program=None):
        with FileLock(Path(tempfile.gettempdir(), f"conch-eval-tests-{os.getuid()}.lock")):  # one worker builds
            return Builder(engine).build(load_suite(), program)

    return build


@pytest.fixture(scope="session")
def image(build):
    return build()


@pytest.fixture(autouse=True)
def container_tests_have_the_image(request):
    if request.node.get_closest_marker("container"):
        request.getfixturevalue("image")


@pytest.fixture
def said():
    """The lines of the product's log."""
    with logged() as lines:
        yield lines


@pytest.fixture
def provider():
    """Starts a `FakeProvider`, and stops it after the test."""
    started = []

    def start(*args, **kwargs):
        started.append(FakeProvider(*args, **kwargs))
        return started[-1]

    yield start
    for server in started:
        server.close()


@pytest.fixture
def output(tmp_path):
    return Output(tmp_path / "my results")


@pytest.fixture
def stored(output):
    """A run with a bit of everything, whose first cell is a regression with hostile text throughout."""
    baseline = night({"a": {"form": "PPPPP", "ask": "FFFFF"}, "reference": {"form": "PPPPP"}})
    results = {
        "a": {"form": "F", "ask": "P", "long": "P"},
        "b": {"form": "P", "ask": "E", "long": "P"},
        "keyless": {"form": "U", "ask": "U", "long": "U"},
        "reference": {"form": "P", "ask": "P", "long": "P"},
    }
    run = make_run(results)
    cell = run.cells[0]
    cell.reason, cell.refusals = HOSTILE, [Refusal(by="approver", tool="shell", reason=HOSTILE)]
    run.cells[3].cost_usd = None
    events = [
        Event(kind="user", text="Fill in the form."),
        Event(kind="reply", reasoning="I should look first."),
        Event(kind="call", name="browser_screenshot", call_id="1"),
        Event(kind="result", name="browser_screenshot", call_id="1", images=["1.png", "2.png", "../1.png", "link.png"]),
        Event(kind="reply", text=HOSTILE),
        Event(kind="call", name="shell", call_id="2", arguments={"command": HOSTILE}),
        Event(kind="refusal", name="shell", text="shell is never allowed"),
        Event(kind="result", name="shell", call_id="2", text=HOSTILE, failed=True),
        Event(kind="end", name="refused", text=HOSTILE),
    ]
    folder = store_events(output, run, cell, events)
    picture = io.BytesIO()
    Image.new("RGB", (320, 80), "teal").save(picture, "PNG")
    for path in (folder / "1.png", folder.parent / "1.png"):
        path.write_bytes(picture.getvalue())
    (folder / "2.png").write_text("<svg onload='window.hacked = 1'/>")
    (folder / "link.png").symlink_to(folder.parent / "1.png")
    output.save(baseline)
    output.save(finish(run, baseline, "F" * 12))
    return run
