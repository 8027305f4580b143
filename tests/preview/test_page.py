"""The page, in headless Chromium with no WebGL."""

import lzma
import os
import re

import numpy as np
import pytest

from gcode_host.gcode.source import JobSource
from gcode_host.preview import packing, preview_job
from kinematics import Pose
from machines import load_machine
from tests.browser import browser, needs_chromium  # noqa: F401 (a fixture)
from tests.dryrun.jobs import START, machine, square, tower_of
from tests.support import CORPUS, needs_corpus

pytestmark = needs_chromium
long_test = pytest.mark.skipif(
    not os.environ.get("GCODE_HOST_LONG_TESTS"), reason="GCODE_HOST_LONG_TESTS is not set"
)

MARKUP = "</script><img src=x onerror=alert(1)> $data 部\u3000品 👩\u200d🔧"
JOB = START + tower_of(square(0, 0, 50)) + f"G1 Z369 ; {MARKUP}\nM104 S0\n"
MARGINS = {"top": (40, 4, 8, 19), "chart-c": (56, 4, 12, 19), "machine": (0, 0, 0, 0), "side": (40, 4, 8, 19)}
DESKTOP = {"viewport": {"width": 1400, "height": 900}}
PHONE = {"viewport": {"width": 390, "height": 800}, "has_touch": True, "is_mobile": True}


@pytest.fixture
def show(browser, tmp_path):  # noqa: F811
    """Opens a job's preview, and fails the test if the page logs an error or fetches anything."""
    pages, events = [], []

    def show(source, device=DESKTOP, on=None, **options):
        source = JobSource.from_text(source, MARKUP) if isinstance(source, str) else source
        preview_job(source, on or machine(), tmp_path / "job.html", **options)
        pages.append(page := browser.new_page(**device, offline=True))
        for name in ("pageerror", "console", "request", "dialog"):
            page.on(name, lambda event: events.append(event))
        page.goto((tmp_path / "job.html").as_uri())
        page.wait_for_selector("body[data-ready]")
        return page

    yield show
    for page in pages:
        page.close()
    assert {getattr(event, "url", event) for event in events} == {(tmp_path / "job.html").as_uri()}


def drawing(page, plot, canvas=0):
    """The plot's pixels once the page has drawn. Canvas 1 holds what moves."""
    script = """async ([id, canvas]) => {
        await new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)));
        return document.querySelectorAll(`#${id} canvas`)[canvas].toDataURL();
    }"""
    return page.evaluate(script, [plot, canvas])


def inside_axes(page, plot):
    """The corner and the size, in pixels."""
    drawing(page, plot)
    box, (left, top, right, bottom) = page.locator(f"#{plot}").bounding_box(), MARGINS[plot]
    size = round(box["width"]) - left - right, round(box["height"]) - top - bottom
    return np.array([box["x"] + left, box["y"] + top]), np.array(size)


def pixel(page, plot, across, down):
    corner, size = inside_axes(page, plot)
    return (corner + size * (across, down)).tolist()


def fitted_pixels(page, part_mm, points_mm):
    """Where points are in the view from above, once it is zoomed to a part with these corners."""
    corner, size = inside_axes(page, "top")
    low, high = np.min(part_mm, axis=0), np.max(part_mm, axis=0)
    mm_per_pixel = 1.15 * max((high - low) / size)
    return (corner + size / 2 + (points_mm - (low + high) / 2) * (1, -1) / mm_per_pixel).tolist()


def tip_at(page, point):
    page.mouse.move(*point)
    return page.locator("#tip:visible").inner_text()


def sliced_moves(text):
    """Each line that moves in X or Y: its number, text, layer, ends, and whether it prints."""
    moves, layer, place, fed = [], 0, (0.0, 0.0), 0.0
    for number, line in enumerate(text.split("\n"), 1):
        layer += line.startswith(";LAYER_CHANGE")
        if line.startswith(("G1 ", "G92 ")):
            words = {word[0]: float(word[1:]) for word in line.partition(";")[0].split()[1:]}
            end = words.get("X", place[0]), words.get("Y", place[1])
            if end != place:
                moves.append((number, line, layer, place, end, words.get("E", fed) > fed))
            place, fed = end, words.get("E", fed)
    return moves


def point_at_every_move(page, text, layer):
    """The number of moves, and of those that lie under another at their middle, and so are listed second."""
    moves = sliced_moves(text)
    part_mm = [point for *_, start, end, prints in moves if prints for point in (start, end)]
    moves = [move for move in moves if move[2] == layer]
    page.fill("#layer-number", str(layer))
    page.click("#fit")
    middles = fitted_pixels(page, part_mm, np.array([np.add(move[3], move[4]) / 2 for move in moves]))
    assert tip_at(page, middles[len(moves) // 2]).startswith(f"line {moves[len(moves) // 2][0]} ")
    script = """async (points) => {
        const tip = document.getElementById("tip"), tips = [];
        for (const [clientX, clientY] of points) {
            const changed = new Promise((done) => {
                const watch = new MutationObserver(() => done(watch.disconnect()));
                watch.observe(tip, { childList: true, attributes: true });
            });
            const event = new PointerEvent("pointermove", { clientX, clientY, pointerType: "mouse" });
            document.getElementById("top").dispatchEvent(event);
            await changed;
            tips.push(tip.hidden ? [] : [...tip.children].map((row) => row.textContent));
        }
        return tips;
    }"""
    lines, covered = text.split("\n"), 0
    for (number, line, *_), tip in zip(moves, page.evaluate(script, middles), strict=True):
        shown = int(tip[0].split()[1])
        assert tip[1] == lines[shown - 1]
        if shown != number:
            assert f"also line {number}: {line}" in tip
            covered += 1
    return len(moves), covered


def test_text_from_the_job_stays_text(show):
    page = show(JOB)
    assert page.title() == page.inner_text("h1") == MARKUP
    assert page.inner_text("#findings code") == f"G1 Z369 ; {MARKUP}"
    page.click("#findings button")
    assert page.inner_text("#pin code") == f"G1 Z369 ; {MARKUP}"
    assert page.locator("img").count() == 0


def test_every_move_has_its_own_line_across_blocks(show, monkeypatch):
    monkeypatch.setattr(packing, "_BLOCK_SAMPLES", 100)
    monkeypatch.setattr("gcode_host.gcode.source.BLOCK_BYTES", 3000)
    steps = np.random.default_rng(0).uniform(-20, 20, (3, 2000, 2)).tolist()
    job = "G28\nM109 S200\nG1 X0 Y0 Z1 F6000\n"
    for layer, points in enumerate(steps, 1):
        job += f";LAYER_CHANGE\nG92 E0\nG1 Z{0.2 * layer:.1f}\n"
        job += "".join(
            f"G1 X{x:.3f} Y{y:.3f} E{0.01 * n:.2f} ; é{n}\n" for n, (x, y) in enumerate(points[:300], 1)
        )
        job += "G1 F6000\nG1 X0 Y0\n" + "".join(
            f"G1 X{x / 100:.3f} Y{y / 100 + n / 90:.3f}\n" for n, (x, y) in enumerate(points[300:])
        )
    page = show(job)
    count, covered = point_at_every_move(page, job, 2)
    assert count == 2001
    assert covered < count / 2


@needs_corpus
@pytest.mark.parametrize(("name", "layer"), [("vase", 200), pytest.param("plate", 40, marks=long_test)])
def test_pointing_at_every_move_of_a_sliced_layer(show, tmp_path, name, layer):
    path = CORPUS / "sliced" / f"{name}.gcode.xz"
    page = show(JobSource(path), on=load_machine("anycubic-kossel-plus"))
    assert (tmp_path / "job.html").stat().st_size < 12e6
    count, covered = point_at_every_move(page, lzma.decompress(path.read_bytes()).decode(), layer)
    print(f"{count} moves, {covered} under another")
    assert count > 100
    assert covered <= count / 100


def test_a_pin_keeps_its_details_and_steps_through_moves(show):
    page = show(JOB)
    page.fill("#layer-number", "2")
    page.click("#fit")
    assert page.inner_text("#layer-label") == "of 5, at Z 0.40"
    page.mouse.click(*fitted_pixels(page, square(0, 0, 50), np.array([10, 50])))
    page.mouse.move(5, 5)
    details = page.locator("#pin:visible").inner_text()
    assert details.startswith("line 16 · layer 2")
    assert JOB.split("\n")[15] in details
    assert re.findall(r"^(\w) .*closest", details, re.MULTILINE) == ["c"]
    page.keyboard.press("ArrowRight")
    page.wait_for_selector("#pin >> text=line 17")
    page.keyboard.press("Escape")
    page.wait_for_selector("#pin", state="hidden")


@pytest.mark.parametrize(
    ("line", "label"),
    [
        ("G1 Z369", "carriage c is 14.64 mm past its switch"),  # 369 + sqrt(280² - 50² - 80²) - 618
        ("G1 X0 Y-160 Z9", "rod c is 10.00 mm too short"),
        ("G1 Z-20", "the nozzle would go"),
    ],
)
def test_a_finding_shows_what_is_wrong_at_its_own_time(show, line, label):
    page = show(JOB.replace("G1 Z369", line))
    page.click("#findings li.fault button")
    where = page.inner_text("#findings li.fault .where")
    assert where.startswith("line 35")
    assert page.locator("#pin:visible b").inner_text() == where
    assert where.endswith(page.inner_text("#clock"))
    drawing(page, "machine")
    assert label in page.get_attribute("#machine", "aria-label")


def test_a_finding_with_no_move_keeps_its_own_line(show):
    page = show(JOB.replace("G1 Z0.600", "NO_SUCH_COMMAND\nM600\nG1 Z0.600"))
    page.click("#findings button")
    assert re.match(r"line 17 .*\nNO_SUCH_COMMAND\n", page.locator("#pin:visible").inner_text())
    assert page.inner_text("#pauses").startswith("colour change line 18 ")
    assert page.locator("#ticks .pause").count() == 1


def test_placement_notes_and_a_fix_that_can_be_copied(show):
    page = show(JOB, placement=Pose(-1, 2))
    assert "--shift -1,2" in page.inner_text("#summary")
    assert "The board is assumed" in page.inner_text("#notes")
    assert "`" not in page.inner_text("#findings")
    page.click(".fix code")
    assert re.fullmatch(r"G1 Z35\d.*", page.evaluate("getSelection().toString()"))


def test_playing_moves_the_machine_and_the_charts(show):
    page = show(JOB)
    page.fill("#time", "5")
    before = [drawing(page, plot, 1) for plot in ("machine", "chart-c")]
    page.click("#play")
    page.wait_for_function("() => document.getElementById('time').value > 5.2")
    page.click("#play")
    assert all(
        drawing(page, plot, 1) != old for plot, old in zip(("machine", "chart-c"), before, strict=True)
    )
    assert tip_at(page, pixel(page, "chart-c", 0.99, 0.1)).startswith("line 35")


def test_colourings_have_their_legends(show):
    job = START + "G1 X-40 Z0.2\nG1 X0 E2 F600\nG1 X40 E2 F1800\n"
    page, drawings = show(job), set()
    # 0.05 mm of 1.75 mm filament for each mm of path.
    for name, legend in (
        ("speed", "10.0 mm/s 30.0 mm/s"),
        ("flow", "1.2 mm³/s 3.6 mm³/s"),
        ("height", "0.2"),
    ):
        page.select_option("#colouring", name)
        assert " ".join(page.inner_text("#legend").split()).startswith(legend)
        drawings.add(drawing(page, "top"))
    assert len(drawings) > 1


def test_objects_have_their_colours_and_names(show):
    parts = [
        f"EXCLUDE_OBJECT_START NAME={name}\n" + tower_of(square(x, 0, 10), [0.2])
        for name, x in (("a<b", -30), ("c", 30))
    ]
    page = show(START + "".join(parts))
    page.select_option("#colouring", "object")
    assert page.inner_text("#legend").split() == ["A<B", "C"]
    page.click("#fit")
    for name, x in (("A<B", -30), ("C", 30)):
        page.mouse.click(*fitted_pixels(page, [(-40, -10), (40, 10)], np.array([x, 10])))
        page.wait_for_selector(f"#pin >> text=mm³/s · {name}")


@pytest.mark.parametrize("plot", ["machine", "top", "chart-c"])
def test_zooming_in_and_back(show, plot):
    page = show(JOB)
    whole = drawing(page, plot)
    page.mouse.move(*pixel(page, plot, 0.5, 0.5))
    page.mouse.wheel(0, -300)
    page.wait_for_function(
        f"(whole) => document.querySelector('#{plot} canvas').toDataURL() != whole", arg=whole
    )
    page.click("#reset")
    assert drawing(page, plot) == whole


def test_pinch_tap_and_dismiss_on_a_phone(show):
    page = show(JOB, PHONE)
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    page.tap("#findings button")
    page.wait_for_selector("#pin:visible")
    for shown in ("#machine", "#pin"):
        box = page.locator(shown).bounding_box()
        assert 0 <= box["y"] < box["y"] + box["height"] <= 801
    page.tap("#unpin")
    page.fill("#layer-number", "2")
    page.tap("#fit")
    page.locator("#top").evaluate("(plot) => plot.scrollIntoView()")
    x, y = pixel(page, "top", 0.5, 0.5)
    touch = page.context.new_cdp_session(page)
    for kind, apart in (("Start", 120), ("Move", 100), ("Move", 80), ("Move", 60), ("End", None)):
        fingers = [{"x": x + side * apart, "y": y, "id": side + 1} for side in (-1, 1) if apart]
        touch.send("Input.dispatchTouchEvent", {"type": f"touch{kind}", "touchPoints": fingers})
    assert page.is_hidden("#pin")
    # The part is now half its size.
    page.touchscreen.tap(*fitted_pixels(page, square(0, 0, 100), np.array([10, 50])))
    assert page.locator("#pin:visible").inner_text().startswith("line 16 · layer 2")
    assert page.is_hidden("#tip")
    assert page.evaluate("visualViewport.scale") == 1
    page.touchscreen.tap(*pixel(page, "top", 0.05, 0.95))
    page.wait_for_selector("#pin", state="hidden")


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_all_text_has_enough_contrast(show, scheme):
    page = show(
        JOB.replace("G1 Z0.600", "M600\nM73 Q1\nM205 X1\nG1 Z0.600"), DESKTOP | {"color_scheme": scheme}
    )
    page.click("#findings button")
    page.wait_for_selector("#pin:visible")
    script = """() => [...document.querySelectorAll("body :not(script, option)")]
        .filter((each) => each.checkVisibility() && [...each.childNodes].some((node) => node.data?.trim()))
        .map((each) => {
            const behind = (element) => {
                const colour = getComputedStyle(element).backgroundColor;
                return colour === "rgba(0, 0, 0, 0)" ? behind(element.parentElement) : colour;
            };
            return [each.textContent, getComputedStyle(each).color, behind(each)];
        })"""
    texts = page.evaluate(script)
    assert len(texts) > 40
    for text, *colours in texts:
        shares = np.array([re.findall(r"\d+", colour)[:3] for colour in colours], float) / 255
        linear = np.where(shares <= 0.04045, shares / 12.92, ((shares + 0.055) / 1.055) ** 2.4)
        darker, lighter = sorted(linear @ (0.2126, 0.7152, 0.0722) + 0.05)
        assert lighter / darker >= 4.5, text


@pytest.mark.parametrize("gcode", ["", "G29\n", "G28\nG1 X99999999 F9999999\nG1 Z-9\n"])
def test_empty_and_wild_jobs(show, gcode):
    page = show(gcode)
    page.evaluate(
        "document.querySelectorAll('li button, nav button, [type=radio]').forEach((each) => each.click())"
    )
    for name in ("headroom", "object"):
        page.select_option("#colouring", name)
    for plot in MARGINS:
        page.mouse.click(*pixel(page, plot, 0.5, 0.5))
    assert page.inner_text("#verdict").startswith("no faults") == (not gcode)
    assert not re.search("NaN|undefined|Infinity", page.inner_text("body"))
