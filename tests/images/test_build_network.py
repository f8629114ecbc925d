"""What a suite that is only data may have from the host while its images are built."""

import contextlib
import json
import secrets

import pytest

from harness.errors import SetupError, UsageError
from harness.grants.access import BUILD_NETWORK
from harness.images.build import Builder
from harness.images.docker_store import DockerImageStore
from harness.images.environments import environment_images_for
from harness.sandbox.docker.engine import DockerEngine
from harness.suite.load import load_suite
from tests.sandbox.kubernetes.mocks import Server

SETTINGS = ("PIP_INDEX_URL", "NPM_CONFIG_REGISTRY", "https_proxy")
TASK = "cases: [{id: a, prompt: Hi, expect: {contains: Hi}}]\n"
SOURCES = {
    "environment": {"tasks/a.yaml": TASK + "environment: {path: box}", "box/Dockerfile": "FROM scratch"},
    "Harbor": {
        **{"task.toml": "", "instruction.md": "Go.", "tests/test.sh": "", "models.py": ""},
        "environment/Dockerfile": "FROM scratch",
    },
    "requirements": {"tasks/a.yaml": TASK, "image/requirements.txt": "six"},
    "packages": {"tasks/a.yaml": TASK, "image/packages.txt": "jq"},
    "fragment": {"tasks/a.yaml": TASK, "image/fragment.Dockerfile": "RUN true"},
    **{
        command: {
            "tasks/a.yaml": TASK + "apps: [a]",
            "mcp.json": json.dumps({"mcpServers": {"a": {"command": command, "args": ["a-server"]}}}),
        }
        for command in ("uvx", "npx")
    },
}


@pytest.fixture
def first_build(mock_engine, docker_config, monkeypatch, tmp_path):
    """Gives the query of the first build that holds anything of the suite's, and the error that it ends in."""
    for name in SETTINGS:
        monkeypatch.setenv(name, "http://me:hunter2@host.test")
    (docker_config / "config.json").write_text('{"proxies": {"default": {"httpProxy": "http://me:hunter2@host.test"}}}')
    monkeypatch.setenv("DOCKER_BUILDKIT", "0")
    monkeypatch.setenv("CONCH_EVAL_BASE", "base")
    monkeypatch.delenv(BUILD_NETWORK, raising=False)
    monkeypatch.setattr(Builder, "_runtime", lambda _: "base")
    mock_engine.replies["/images/base/json"] = (200, {"Id": "base", "RepoTags": ["base:1"]})
    mock_engine.replies["/build"] = (200, {"errorDetail": {"message": "stop here"}})

    def build(files):
        for name, text in files.items():
            (tmp_path / "suite" / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / "suite" / name).write_text(text)
        suite, store = load_suite(tmp_path / "suite"), DockerImageStore(DockerEngine())
        with pytest.raises(SetupError, match="stop here") as raised:
            environment_images_for(suite, store) or store.build(suite)
        return mock_engine.asked("/build")[-1].query, str(raised.value)

    return build


@pytest.mark.parametrize("source", SOURCES)
def test_data_gets_the_hosts_network_and_settings_only_with_the_variable(first_build, monkeypatch, source):
    plain, error = first_build(SOURCES[source])
    assert ("networkmode" in plain, "hunter2" in str(plain)) == (False, False)
    assert f"{BUILD_NETWORK}=host" in error

    monkeypatch.setenv(BUILD_NETWORK, " Host ")
    granted, error = first_build(SOURCES[source])
    assert (granted["networkmode"], "hunter2" in str(granted), BUILD_NETWORK in error) == (["host"], True, False)
    assert granted["t"] != plain["t"]


@pytest.mark.parametrize("source", ["environment", "requirements", "fragment"])
def test_a_suite_with_python_needs_no_variable(first_build, source):
    query, _ = first_build(SOURCES[source] | {"models.py": "MODELS = []"})
    given = json.loads(query["buildargs"][0])
    assert query["networkmode"] == ["host"] and {*SETTINGS, "HTTP_PROXY"} <= given.keys()


def test_another_value_is_refused(first_build, monkeypatch):
    monkeypatch.setenv(BUILD_NETWORK, "true")
    with pytest.raises(UsageError, match="can only be `host`"):
        first_build(SOURCES["fragment"])


@pytest.mark.container
@pytest.mark.parametrize("buildkit", ["0", "1"])
def test_a_real_build_gets_neither_even_from_the_cache(engine, tmp_path, monkeypatch, buildkit):
    monkeypatch.setenv("DOCKER_BUILDKIT", buildkit)
    monkeypatch.setenv("PIP_INDEX_URL", "https://me:hunter2@index.test")
    monkeypatch.delenv(BUILD_NETWORK, raising=False)
    with contextlib.closing(Server()) as listener:
        call = f"if bash -c ': </dev/tcp/{listener.host.replace(':', '/')}'; then echo reached; fi"
        steps = [f"RUN {call} >/seen # {secrets.token_hex(8)}", "ARG PIP_INDEX_URL", "RUN echo $PIP_INDEX_URL >>/seen"]
        (tmp_path / "Dockerfile").write_text("\n".join(["ARG BASE", "FROM ${BASE}", *steps]))
        images = [DockerImageStore(engine).environment_image(tmp_path, is_data=is_data) for is_data in (False, True)]
    seen = []
    for image in images:
        container = engine.api.create_container(image, ["true"])
        archive = b"".join(engine.api.get_archive(container, "/seen")[0])
        seen.append((b"reached" in archive, b"hunter2" in archive))
        engine.api.remove_container(container)
        engine.api.remove_image(image, force=True)
    assert seen == [(True, True), (False, False)]
