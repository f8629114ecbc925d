"""deploy/Dockerfile makes an image that is pushed, so nothing private may be in any of its layers."""

import secrets
import shutil
import subprocess
import sys

import pytest

from harness.certificates import ca_bundle
from harness.images.base import base_image
from harness.images.builders import Build, build_our_dockerfile
from tests.support import ROOT


@pytest.mark.example
@pytest.mark.container
def test_no_layer_has_a_private_file_or_the_indexs_settings(engine, tmp_path):
    dist, secret = tmp_path / "dist", secrets.token_hex(16)
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", dist], cwd=ROOT, check=True)
    shutil.copy(ROOT / "deploy/Dockerfile", dist)
    shutil.copy(ca_bundle("PIP_CERT"), dist / f"{secret}.env")
    files = dict.fromkeys([".env", "suite/keys.ENV", "suite/_local/items.jsonl", "suite/.git/config"], secret)
    for name, text in (files | {"suite/tasks/a.yaml": secret[::-1]}).items():
        (dist / name).parent.mkdir(parents=True, exist_ok=True)
        (dist / name).write_text(text)

    tag = f"conch-eval-tests:{secrets.token_hex(8)}"
    arguments = {"BASE": base_image(engine), "PIP_CERT": f"/wheel/{secret}.env"}
    with open(shutil.make_archive(tmp_path / "context", "tar", dist), "rb") as context:  # noqa: PTH123
        build_our_dockerfile(engine, Build(tag, context, arguments, host_network=True))
    try:
        saved = b"".join(engine.slow.get_image(tag))
    finally:
        engine.api.remove_image(tag)
    assert (secret.encode() in saved, secret[::-1].encode() in saved) == (False, True)
