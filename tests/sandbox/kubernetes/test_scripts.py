"""The scripts of a pod, run without a cluster."""

import subprocess

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from harness.sandbox.kubernetes import scripts
from tests.support import ROOT

TEXT = st.text(st.characters(exclude_characters="\0", exclude_categories=["Cs"]))
SHOW = ["/bin/sh", "-c", 'printf "%s|%s|" "$1" "$VALUE"; cat', "sh"]


@settings(max_examples=50)
@given(argument=TEXT, value=TEXT)
@example(argument='it\'s\n$(id) `id` \\ "$_newline"\n\n', value="\u0081\u0088 é\n")
def test_text_stays_text_and_the_rest_of_stdin_is_the_commands(argument, value):
    limits = {"max_file_bytes": 1 << 20, "max_open_files": 64}
    line = scripts.launch([*SHOW, argument], scripts.IN_PLACE, variables={"VALUE": value}, **limits)
    done = subprocess.run(scripts.FROM_STDIN, input=line + b"rest\n\0", capture_output=True)
    assert (done.stdout, done.stderr) == (f"{argument}|{value}|rest\n\0".encode(), b"")


def test_a_container_whose_lease_is_never_renewed_ends():
    briefly = scripts.WAIT.replace(f"sleep {scripts.LEASE_SECONDS}", "sleep 0.1")
    assert briefly != scripts.WAIT
    assert subprocess.run(["/bin/sh", "-c", briefly], timeout=120).returncode == 0


@pytest.mark.container
@pytest.mark.parametrize(("limit", "status"), [(4096, 0), (5000, 71)])
def test_the_seal_refuses_a_node_whose_limit_on_processes_is_missing_or_too_high(engine, image, limit, status):
    command = ["/usr/bin/python3", "-I", "-S", "-c", (ROOT / "images/seal.py").read_text(), "require-process-limit"]
    settings = engine.api.create_host_config(network_mode="none", pids_limit=limit, mem_limit="1g")
    container = engine.api.create_container(image, entrypoint=command, host_config=settings)
    try:
        engine.api.start(container)
        assert engine.api.wait(container)["StatusCode"] == status, engine.api.logs(container)
    finally:
        engine.api.remove_container(container, force=True)
