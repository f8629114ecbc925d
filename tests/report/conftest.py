import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright


@pytest.fixture(scope="module")
def browser():
    programs = ("chromium-headless-shell", "google-chrome", "chromium")
    program = next(filter(None, map(shutil.which, programs)), None)
    if program is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"Needs one of {', '.join(programs)} on PATH.")
    expect.set_options(timeout=20_000)  # for a busy machine: only a test that fails waits so long
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)
