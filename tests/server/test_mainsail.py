"""Real Mainsail in headless Chromium, over Moonraker. GCODE_HOST_MAINSAIL is its built folder."""

import contextlib
import os
import re
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.browser import browser, needs_chromium  # noqa: F401 (a fixture)
from tests.server.support import START, eventually, serving
from tests.server.test_moonraker import (
    MOONRAKER,
    has_rerun_isolated,
    host_state,
    moonraker,
    status,
    upload,
    wait_for_job,
)

MAINSAIL = os.environ.get("GCODE_HOST_MAINSAIL")
LEDS = "[neopixel ring]\npin: PG5\nchain_count: 4\n[led lamp]\nwhite_pin: PB5\n"


def outline(name, x):
    corners = f"[[{x - 5},-5],[{x + 5},-5],[{x + 5},5],[{x - 5},5]]"
    return f"EXCLUDE_OBJECT_DEFINE NAME={name} CENTER={x},0 POLYGON={corners}\n"


def layer(name, x, z, speed):
    path = f"G1 X{x + 5} E0.4 F{speed}\nG1 Y5 E0.4\nG1 X{x - 5} E0.4\nG1 Y-5 E0.4\n"
    return f"EXCLUDE_OBJECT_START NAME={name}\nG1 X{x - 5} Y-5 Z{z} F6000\n{path}EXCLUDE_OBJECT_END\n"


JOB = (
    outline("LEFT", -30)
    + outline("RIGHT", 30)
    + START
    + layer("LEFT", -30, 0.3, 1200)
    + layer("RIGHT", 30, 0.3, 1200)
    + "M600\n"
    + "".join(layer("LEFT", -30, z, 120) + layer("RIGHT", 30, z, 120) for z in (0.5, 0.7, 0.9, 1.1))
    + "M104 S0\n"
)


@contextlib.contextmanager
def mainsail(browser):  # noqa: F811
    with ThreadingHTTPServer(
        ("127.0.0.1", 8080), partial(SimpleHTTPRequestHandler, directory=MAINSAIL)
    ) as files:
        threading.Thread(target=files.serve_forever, daemon=True).start()
        page = browser.new_page(viewport={"width": 1500, "height": 1100}, service_workers="block")
        page.set_default_timeout(90_000)
        page.route(
            "**/config.json", lambda route: route.fulfill(json={"hostname": "127.0.0.1", "port": 7125})
        )
        try:
            page.goto("http://127.0.0.1:8080/")
            yield page
        finally:
            page.close()
            files.shutdown()


@needs_chromium
@pytest.mark.skipif(
    not (MOONRAKER and MAINSAIL), reason="GCODE_HOST_MOONRAKER or GCODE_HOST_MAINSAIL is not set"
)
def test_mainsail_shows_prompts_leds_and_the_current_object(tmp_path, request):
    if has_rerun_isolated(tmp_path, request):
        return
    folder = tmp_path.parent
    with serving(folder, folder / "s", LEDS, speed=5), moonraker(folder, folder / "s"):
        eventually(lambda: host_state() == "ready")
        with mainsail(request.getfixturevalue("browser")) as page:
            try:
                switch_the_lights(page)
                upload("/server/files/upload", "two.gcode", JOB)
                change_the_filament(page, tmp_path)
                follow_and_exclude_an_object(page)
            finally:
                page.screenshot(path=tmp_path / "last.png")


def switch_the_lights(page):
    panel = page.locator(".miscellaneous-panel")
    panel.locator("._currentState").click()
    red = page.locator(".miscellaneous-light-neopixel-dialog").get_by_label("Red", exact=False).first
    red.fill("255")
    red.press("Enter")
    eventually(lambda: status("neopixel ring")["color_data"] == [[1, 0, 0, 0]] * 4)
    page.keyboard.press("Escape")
    page.wait_for_function(
        "() => document.querySelector('._currentState').style.backgroundColor.includes('255, 0, 0')"
    )
    panel.locator("._fan-slider-subheader", has_text="Lamp").locator(".v-icon").click()
    eventually(lambda: status("led lamp")["color_data"][0][3] == 1)


def change_the_filament(page, folder):
    prompt = page.locator(".macro_prompt-dialog")
    prompt.get_by_text("Change the filament").wait_for()
    start_mm = status("motion_report")["live_position"][3]
    for number, label in enumerate(("Unload", "Load", "Purge"), 1):
        prompt.get_by_role("button", name=label, exact=True).click()
        prompt.get_by_text(re.compile(rf"{number}\. .*\(done\)")).wait_for()
    assert status("motion_report")["live_position"][3] == pytest.approx(start_mm - 100 + 49 + 24, abs=0.02)
    page.screenshot(path=folder / "prompt.png")
    prompt.get_by_role("button", name="Resume").click()
    prompt.wait_for(state="hidden")


def follow_and_exclude_an_object(page):
    """The job is read seconds ahead of the nozzle, so each object is looked at until the nozzle leaves it."""
    shown = page.locator(".status-panel span.subtitle-2", has_text=re.compile("LEFT|RIGHT"))
    seen = []

    def look():
        before, name, after = nozzle(), shown.inner_text().strip(), nozzle()
        if before[1] > -4 and after[1] > -4 and before[0] * after[0] > 0:  # past the first side
            seen.append((name, "LEFT" if after[0] < 0 else "RIGHT"))
        return seen[-1:] == [("RIGHT", "RIGHT")] and after[1] < 0 and after[0] < 26

    eventually(look)
    assert set(seen) == {("LEFT", "LEFT"), ("RIGHT", "RIGHT")}
    eventually(lambda: "LEFT" in shown.inner_text())
    shown.locator("xpath=../following-sibling::div").locator(".v-icon").click()
    page.locator(".v-dialog--active").get_by_role("button", name="Exclude Object").click()
    eventually(lambda: status("exclude_object")["excluded_objects"] == ["LEFT"])
    wait_for_job("complete")


def nozzle():
    return status("motion_report")["live_position"]
