"""The example at the start of a guide, run as it is written. Other guides are run beside the tests of their subject."""

import pytest

from tests.docs.test_examples import EXAMPLES
from tests.support import ROOT, conch_eval, first_example


@pytest.mark.container
def test_the_terminal_task_is_proved(tmp_path):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    (command,) = first_example("terminal.md")
    said = conch_eval(*command, cwd=tmp_path).said
    assert "reference: 1 of 1 pass, as they must\nidle: 1 of 1 fail, as they must\nVerified." in said


@pytest.mark.parametrize("page", ["agents.md", "mcp.md", "web-apps.md"])
def test_a_guide_that_needs_its_own_image_starts_with_a_command_of_test_examples(page):
    (command,) = first_example(page)
    assert command in [["verify", "--suite", f"examples/{name}"] for name in EXAMPLES]
