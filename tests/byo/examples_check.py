"""Proves each folder of examples/ in real cells. `make test-examples` runs this file.

Its name keeps `make test` from collecting it, since the examples install large programs from PyPI.
"""

import pytest

from tests.support import ROOT, conch_eval

# Each of these reaches a server that must be started first, which tests/hosts/test_examples.py does.
NEED_A_SERVER = ("fetch-server", "remote-server")
EXAMPLES = sorted(path.parent.name for path in ROOT.glob("examples/*/tasks") if path.parent.name not in NEED_A_SERVER)


@pytest.mark.container
@pytest.mark.parametrize("name", EXAMPLES)
def test_an_example_passes_verify(name, tmp_path):
    done = conch_eval("verify", "--suite", ROOT / "examples" / name, cwd=tmp_path)
    assert done.returncode == 0 and "Verified." in done.stdout, done.said
