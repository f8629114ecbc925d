"""A user's Dockerfile is built as `docker build` would build it, and our own image is labelled."""

import io
import json
import tarfile

import pytest

from harness.errors import SetupError, UsageError
from harness.images import context
from harness.images.build import Builder
from harness.images.builders import Build, build_our_dockerfile, build_users_dockerfile
from harness.images.context import read_build_folder
from harness.sandbox.backend import DRIVER, RUN_LABEL
from harness.sandbox.docker.engine import DockerEngine
from harness.suite.load import load_suite

SECRETS = [".env", "keys.ENV", ".env.local", ".npmrc", "app/.env", ".git/config", ".ssh/id_ed25519", "_local/items"]
TREE = ["a.md", "A.MD", "keep.md", "docs/b.md", "docs/deep/c.py", "x.py", "x1.py", ".babelrc"]


def write(folder, names, text="text"):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


def files_sent(folder):
    return {name for name in read_build_folder(folder, "Dockerfile").names if not (folder / name).is_dir()}


@pytest.mark.parametrize(
    ("patterns", "ignored"),
    [
        ("", []),
        ("*.md", ["a.md", "keep.md"]),
        ("**/*.md\n!keep.md", ["a.md", "docs/b.md"]),
        ("!keep.md\n*.md", ["a.md", "keep.md"]),
        ("\ufeff# x.py\r\n\r\n  /docs/  \r\n./a.md", ["docs/b.md", "docs/deep/c.py", "a.md"]),
        ("docs\n! docs/**/*.py", ["docs/b.md"]),
        ("x?.py\n[^a-j]*.md", ["x1.py", "keep.md"]),
        ("*\n!x.py", sorted(set(TREE) - {"x.py"})),
    ],
)
def test_dockerignore_is_read_as_docker_reads_it(tmp_path, patterns, ignored):
    (write(tmp_path, TREE) / ".dockerignore").write_bytes(patterns.encode())
    assert files_sent(tmp_path) - {".dockerignore"} == set(TREE) - set(ignored)


def test_a_dockerfiles_own_ignore_file_comes_first(tmp_path):
    write(write(write(tmp_path, ["a", "b"]), [".dockerignore"], "a"), ["Dockerfile.dockerignore"], "b")
    assert files_sent(tmp_path) & {"a", "b"} == {"a"}


def test_secrets_stay_out_even_if_dockerignore_asks_for_them(tmp_path):
    write(tmp_path, [*SECRETS, ".env.example", ".python-version"])
    (tmp_path / ".dockerignore").write_text("!.env\n!.ssh/**\n")
    assert files_sent(tmp_path) == {".dockerignore", ".env.example", ".python-version"}


def test_a_mode_or_a_link_changes_the_digest_and_an_ignored_file_does_not(tmp_path):
    write(write(tmp_path, ["run.sh"]), [".dockerignore"], "*.log")

    def digest():
        return read_build_folder(tmp_path, "Dockerfile").digest()

    seen = [digest()]
    write(tmp_path, ["today.log", ".env"])
    assert digest() == seen[0]
    (tmp_path / "run.sh").chmod(0o700)
    seen.append(digest())
    for target in ("run.sh", "/elsewhere"):
        (tmp_path / "link").unlink(missing_ok=True)
        (tmp_path / "link").symlink_to(target)
        seen.append(digest())
    assert len(set(seen)) == 4


def test_a_cells_user_can_read_every_file_and_run_every_script(tmp_path):
    """Agents of the first release rely on this, since it gave every file the mode 755."""
    for name, text, mode in [("private", "x", 0o600), ("script", "#!/bin/sh", 0o644), ("shared", "x", 0o664)]:
        (tmp_path / name).write_text(text)
        (tmp_path / name).chmod(mode)
    with tarfile.open(fileobj=io.BytesIO(), mode="w") as archive:
        read_build_folder(tmp_path, "Dockerfile").add_to(archive)
        assert [entry.mode & 0o777 for entry in archive.getmembers()] == [0o644, 0o755, 0o664]


def test_a_folder_past_the_limit_is_refused(tmp_path):
    with (tmp_path / "weights").open("wb") as file:
        file.truncate(context.MAX_CONTEXT_BYTES + 1)
    with pytest.raises(UsageError, match=r"over 2 GiB.*\.dockerignore"):
        read_build_folder(tmp_path, "Dockerfile")


@pytest.mark.parametrize("build", [build_our_dockerfile, build_users_dockerfile])
def test_a_broken_credential_helper_stops_no_build(mock_engine, broken_helper, monkeypatch, said, build):
    monkeypatch.setenv("DOCKER_BUILDKIT", "0")
    mock_engine.replies["/build"] = (200, {"stream": "Step 1/1 : FROM base\n"})
    build(DockerEngine(), Build("tag", io.BytesIO(b"tar"), {}, True))
    assert said[-1] == "  Step 1/1 : FROM base"
    assert any("credential helper failed" in line for line in said) == (build is build_users_dockerfile)


def test_a_build_that_needs_buildkit_and_cannot_have_it_names_the_plugin(mock_engine, monkeypatch):
    monkeypatch.setenv("DOCKER_BUILDKIT", "0")
    reasons = {"1": "the --mount option requires BuildKit", "2": "failed to read downloaded context"}
    mock_engine.replies["/build"] = lambda asked: (
        200,
        {"errorDetail": {"message": reasons[asked.query["version"][0]]}},
    )
    with pytest.raises(SetupError, match=r"(?s)failed to read downloaded context.*buildx plugin"):
        build_users_dockerfile(DockerEngine(), Build("tag", io.BytesIO(b"tar"), {}, True))


def test_the_docker_command_builds_if_it_has_buildkit(mock_engine, program, tmp_path, monkeypatch):
    monkeypatch.setenv("CONCH_EVAL_BASE", "base")
    monkeypatch.setenv("PIP_INDEX_URL", "https://me:hunter2@index.test")
    monkeypatch.delenv("DOCKER_BUILDKIT", raising=False)
    mock_engine.replies["/images/base/json"] = (200, {"Id": "base", "RepoTags": ["debian:12-slim"]})
    script = f'echo "$@" > {tmp_path}/arguments; cat > {tmp_path}/context; echo "$BASE, $PIP_INDEX_URL" | cut -c-22'
    program("docker", f'#!/bin/sh\n[ "$2" = --help ] && exit 0\n{script}; exit 1\n')
    folder = write(tmp_path / "agent", ["Dockerfile", ".npmrc", ".babelrc"])
    with pytest.raises(SetupError, match=r"(?s)debian:12-slim, https:.*may hold secrets: \.npmrc"):
        Builder(DockerEngine()).build_folder("agent", folder, is_data=False)
    assert "hunter2" not in (tmp_path / "arguments").read_text()
    with tarfile.open(tmp_path / "context") as sent:
        assert sorted(sent.getnames()) == [".babelrc", "Dockerfile", "host-ca.pem"]
    assert not mock_engine.asked("/build")
    with pytest.raises(SetupError, match="CONCH_EVAL_BUILD_NETWORK=host"):
        Builder(DockerEngine()).build_folder("agent", folder, is_data=True)
    arguments = (tmp_path / "arguments").read_text().split()
    assert "--network=host" not in arguments and "--build-arg=HTTPS_PROXY=" in arguments


def test_the_builds_container_is_labelled_and_its_image_is_not(mock_engine, monkeypatch):
    monkeypatch.setattr(Builder, "_runtime", lambda _: "runtime")
    monkeypatch.setenv("CONCH_EVAL_BASE", "base")
    monkeypatch.setattr("docker.APIClient.put_archive", lambda *_: True)
    routes = ("/images/base/json", "/containers/create", "/containers/it/start", "/containers/it/wait", "/commit")
    mock_engine.replies |= dict.fromkeys(routes, (200, {"Id": "it"}))
    Builder(DockerEngine()).build(load_suite())
    (create,), (commit,) = mock_engine.asked("/containers/create"), mock_engine.asked("/commit")
    container, image = json.loads(create.body)["Labels"], json.loads(commit.body)["Labels"]
    assert container[RUN_LABEL].startswith("build-")
    assert {image[name] for name in container} == {""}


@pytest.mark.container
def test_the_images_entry_point_is_the_driver(engine, image):
    config = engine.api.inspect_image(image)["Config"]
    assert (config["Entrypoint"], config.get("Cmd") or []) == (list(DRIVER), [])


DOCKERFILE = """ARG BASE
FROM ${BASE}
COPY --chmod=750 plain /plain
RUN --mount=type=bind,target=/context cd /context \\
 && test "$(stat -c %a /plain plain run.sh | xargs)" = "750 664 755" \\
 && test "$(readlink inside) $(readlink outside)" = "plain ../keys" \\
 && test "$(LC_ALL=C ls -A | xargs)" = ".babelrc .dockerignore Dockerfile empty host-ca.pem inside outside plain run.sh"
"""


@pytest.mark.container
def test_buildkit_gets_dotfiles_links_and_modes_but_no_secret(engine, tmp_path, said):
    folder = write(tmp_path / "agent", [".env", ".git/config", ".babelrc", "notes.log", "run.sh"])
    write(folder, ["plain"], str(tmp_path))  # so that no earlier build is reused
    (folder / "plain").chmod(0o664)
    (folder / "run.sh").chmod(0o755)
    (folder / "empty").mkdir()
    (folder / "inside").symlink_to("plain")
    (folder / "outside").symlink_to("../keys")
    (folder / ".dockerignore").write_text("*.log\n*.pem\n")
    (folder / "Dockerfile").write_text(DOCKERFILE)
    image = Builder(engine).build_folder("agent", folder)  # its last step makes the assertions
    try:
        said.clear()
        assert (Builder(engine).build_folder("agent", folder), said) == (image, [])
    finally:
        engine.api.remove_image(image, force=True)
