import pytest
from playwright.sync_api import expect, sync_playwright


@pytest.fixture(scope="module")
def browser(chromium):
    expect.set_options(timeout=20_000)  # for a busy machine: only a test that fails waits so long
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)
