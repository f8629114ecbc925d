"""Starts Chromium with Playwright, and loads one page."""

import sys

from playwright.sync_api import sync_playwright

with sync_playwright() as playwright:
    browser = playwright.chromium.launch(executable_path="/usr/bin/chromium-headless-shell", args=["--disable-gpu"])
    page = browser.new_page()
    page.goto("data:text/html,<title>loaded</title>")
    sys.exit(page.title() != "loaded")
