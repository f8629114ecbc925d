"""What a Harbor task's docker-compose.yaml is loaded into, and what it may not ask for."""

from pathlib import Path

import pytest

from harness import HttpApp, load_suite
from harness.errors import UsageError
from tests.suite.loaders.harbor.folders import DOCKERFILE, write_task
from tests.support import conch_eval, latest, leftovers

COMPOSE = "environment/docker-compose.yaml"
EVERYTHING = """
version: 3.8
x-common: &common {restart: always, privileged: false}
services:
  main:
    depends_on: {api: {condition: service_healthy}}
    command: [sh, -c, sleep infinity]
    environment: [URL=http://api:8000, FROM_HOST]
    volumes: ["out:/out", "${HOST_VERIFIER_LOGS_PATH}:${ENV_VERIFIER_LOGS_PATH}"]
  api:
    <<: *common
    build: {context: "${CONTEXT_DIR}/api"}
    depends_on: [db]
    expose: [8000]
    volumes: [{type: volume, source: out, target: /shared}]
    healthcheck: {test: [CMD, curl, -f, "http://localhost:8000/a b"], interval: 2s, retries: 5, start_period: 1m30s}
  db:
    image: postgres:${TAG:-17}
    command: postgres -c 'a=$$b'
    environment: {A: no, B: 1.10, C: $TOKEN, D: "${E-x}", F: "$${G} $$H", I: "${CITY}"}
    volumes: ["own:/var/lib/data", "./seed.sql:/init/seed.sql:ro", "./api:/code"]
volumes: {out: , own: }
"""
SETTINGS = """
[environment]
env = {CITY = "Leeds"}
mcp_servers = [{name = "tools", transport = "streamable-http", url = "http://api:8000/mcp"}]
"""


def load(folder, compose, changes=None):
    return load_suite(write_task(folder / "a", {COMPOSE: compose} | (changes or {}))).tasks["a"]


def test_the_safe_keys_become_services(tmp_path):
    files = {"task.toml": SETTINGS, "environment/api/Dockerfile": DOCKERFILE, "environment/seed.sql": ""}
    task = load(tmp_path, "\ufeff" + EVERYTHING.replace("\n", "\r\n"), files)
    assert (task.skip, list(task.services)) == ("", ["db", "api"])
    db, api = task.services.values()
    assert (db.image, list(db.command), db.volumes) == ("postgres:17", ["postgres", "-c", "a=$b"], {})
    assert db.env == {"A": "no", "B": "1.10", "C": "${TOKEN}", "D": "${E:-x}", "F": "$${G} $H", "I": "Leeds"}
    assert db.files == {
        "/init/seed.sql": Path("environment/seed.sql"),
        "/code/Dockerfile": Path("environment/api/Dockerfile"),
    }
    assert (api.image, api.volumes) == (Path("environment/api"), {"out": "/shared"})
    assert (api.health_check.command, api.health_check.start_seconds) == ("curl -f 'http://localhost:8000/a b'", 100)
    assert task.environment.env == {"URL": "http://api:8000", "FROM_HOST": "${FROM_HOST}", "CITY": "Leeds"}
    assert task.environment.volumes == {"out": "/out"}
    assert task.environment.http_apps == {"tools": HttpApp("http://api:8000/mcp")}
    assert load(tmp_path, EVERYTHING.replace("A: no", "A: yes"), files).digest != task.digest


@pytest.mark.parametrize(
    ("keys", "reason"),
    [
        ("privileged: true", "privileges (`privileged` of db)"),
        ("cap_add: [SYS_ADMIN]", "privileges"),
        ("devices: [/dev/kvm]", "a device"),
        ("network_mode: host", "the host's or another network"),
        ("volumes: ['/etc:/host']", "from outside its folder (/etc)"),
        ("volumes: ['../../other:/host:ro']", "from outside its folder"),
        ("volumes: [{type: bind, source: ~/a, target: /a}]", "from outside its folder"),
        ("volumes: ['${HOME}/a:/a']", "the variable HOME"),
        ("build: ../..", "a build of db from outside"),
        ("build: {context: ., network: host}", "`network` of the build of db"),
        ("env_file: ../../.env", "`env_file` of db"),
        ("extends: {file: /a.yaml}", "`extends` of db"),
        ("expose: [80]", "port 80 in both web and db"),
        ("depends_on: {web: {condition: service_completed_successfully}}", "runs once"),
    ],
)
def test_a_task_that_asks_for_more_is_skipped_with_the_reason(tmp_path, keys, reason):
    task = load(tmp_path, f"services:\n  web: {{image: a, expose: ['80']}}\n  db:\n    image: a\n    {keys}\n")
    assert reason in task.skip and not task.services and task.environment is None


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("services: {main: {privileged: true}}", "privileges (`privileged` of main)"),
        ("services: {main: {command: ./serve}}", "a command"),
        ("volumes: {a: {driver_opts: {o: bind, device: /}}}", "`driver_opts` of a"),
        ("include: [../other.yaml]", "`include` of the file"),
    ],
)
def test_so_is_one_whose_main_or_file_does(tmp_path, text, reason):
    assert reason in load(tmp_path, text).skip


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("services: [", "not valid YAML"),
        ("services: {db: {}}", "needs `image` or `build`"),
        ("services: {db: {image: a, depends_on: [db]}}", "cycle"),
        ("services: {db: {image: a, depends_on: [gone]}}", "which is no service"),
        ("services: {db: {image: a, healthcheck: {interval: soon}}}", "such as 1m30s"),
    ],
)
def test_a_mistake_names_the_file(tmp_path, text, said):
    with pytest.raises(UsageError, match=f"docker-compose.yaml.*{said}"):
        load(tmp_path, text)


def test_a_mounted_link_cannot_lead_out(tmp_path):
    (write_task(tmp_path / "a") / "environment/link").symlink_to(write_task(tmp_path / "other"))
    with pytest.raises(UsageError, match="leads out"):
        load(tmp_path, "services: {db: {image: a, volumes: ['./link:/a']}}")


SERVER = """
from pathlib import Path
from mcp.server import MCPServer
server = MCPServer("notes")

@server.tool()
def save(text: str) -> str:
    Path("/shared/done").write_text(text)
    return "saved"

server.run("streamable-http", host="0.0.0.0", port=8000)
"""


@pytest.mark.container
def test_a_model_calls_a_services_server_which_writes_to_a_shared_volume(engine, image, tmp_path, provider):
    compose = f"""
services:
  main: {{volumes: ["notes:/app"]}}
  api: {{image: "{image}", entrypoint: python /s.py, expose: [8000], volumes: ["notes:/shared", "./s.py:/s.py"]}}
"""
    suite = write_task(tmp_path / "a", {"task.toml": SETTINGS, COMPOSE: compose, "environment/s.py": SERVER})
    server = provider("deepseek", lambda chat: chat.call("save", text="a").text)
    models = ["--models", "deepseek:fake,idle", "--trials", 1]
    done = conch_eval("run", "--suite", suite, *models, cwd=tmp_path, env=server.env)
    assert sorted((cell.model == "idle", cell.reward) for cell in latest(tmp_path).cells) == [(0, 1), (1, 0)], done.said
    assert not leftovers(engine, latest(tmp_path).id)
