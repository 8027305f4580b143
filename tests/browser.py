"""Headless Chromium, for the tests that look at a page."""

import os
import shutil

import pytest

CHROMIUM = os.environ.get("GCODE_HOST_CHROMIUM") or shutil.which("chromium") or shutil.which("google-chrome")
needs_chromium = pytest.mark.skipif(not CHROMIUM, reason="no chromium on PATH, or in GCODE_HOST_CHROMIUM")


@pytest.fixture(scope="module")
def browser():
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=CHROMIUM, args=["--disable-3d-apis", "--disable-gpu"]
        )
