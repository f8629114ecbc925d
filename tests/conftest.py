import os
import re
import socket
import tempfile
from pathlib import Path

import pytest
from filelock import FileLock
from hypothesis import HealthCheck, settings

from harness.errors import SetupError
from harness.images.build import Builder
from harness.sandbox.docker.engine import DockerEngine
from harness.suite.load import load_suite
from tests.support import FakeProvider

PROVIDER_SETTING = re.compile(
    r"(ANTHROPIC|CLAUDE|OPENAI|CODEX|GEMINI|GOOGLE|DEEPSEEK|MISTRAL|OPENROUTER|OLLAMA|LANGFUSE)"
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
def no_real_provider():
    """No key and no base URL, and an Ollama address on which nothing listens."""
    with pytest.MonkeyPatch.context() as patch, socket.socket() as silent:
        for name in filter(PROVIDER_SETTING.match, list(os.environ)):
            patch.delenv(name)
        silent.bind(("127.0.0.1", 0))
        patch.setenv("OLLAMA_HOST", f"127.0.0.1:{silent.getsockname()[1]}")
        patch.setenv("TESTCONTAINERS_RYUK_DISABLED", "true")
        yield


@pytest.fixture(scope="session")
def engine():
    try:
        return DockerEngine()
    except SetupError as error:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(str(error))


@pytest.fixture(scope="session")
def build(engine):
    def build(program=None):
        with FileLock(Path(tempfile.gettempdir(), f"conch-eval-tests-{os.getuid()}.lock")):  # one worker builds
            return Builder(engine, print).build(load_suite(), program)

    return build


@pytest.fixture(scope="session")
def image(build):
    return build()


@pytest.fixture(autouse=True)
def container_tests_have_the_image(request):
    if request.node.get_closest_marker("container"):
        request.getfixturevalue("image")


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
