"""`-o report.html`, in Chromium."""

import base64
import io
import shlex
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from tests.media.browser import chromium, opened
from tests.media.clips import make_frame, scene, write_video
from tests.programs import require
from tubelet.cli.main import build_parser, main
from tubelet.media.writers import json_line

MARKUP = "<!--<script></script><b>&amp; $x"
NAME = "<img src=x onerror=alert(1)> é.mkv"
SHAPES = ["--line", f"{MARKUP}=48,0,48,64", "--zone", "till=60,0,96,0,96,64,60,64"]
expect.set_options(timeout=30_000)


def walkers(index):
    """At 10 frames a second: 1 walks right over the red and green for 4 s; 2 stands on the blue from 5 s."""
    if index < 40:
        return make_frame(index, [[4 + 2 * index, 8, 14 + 2 * index, 24]], time=index / 10)
    return make_frame(
        index, [[10, 36, 20, 46]] * (index >= 50), ids=[2] * (index >= 50), label=MARKUP, time=index / 10
    )


def report(folder, frames, *options):
    results, video, page = folder / "a.jsonl", folder / NAME, folder / "report.html"
    write_video(video, [scene(frame.index) for frame in frames], times=[frame.time for frame in frames])
    results.write_text("".join(map(json_line, frames)))
    assert main(["replay", str(results), "--source", str(video), "-o", str(page), *options]) == 0
    video.unlink()
    return page


@pytest.fixture(scope="module")
def browser():
    require("chromium")
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return report(tmp_path_factory.mktemp("report"), [*map(walkers, range(100))], *SHAPES, "--interval", "5")


@pytest.fixture
def page(browser, path):
    with opened(browser, path, permissions=["clipboard-read", "clipboard-write"]) as page:
        yield page


def pixels(url):
    return np.asarray(Image.open(io.BytesIO(base64.b64decode(url.split(",")[1]))).convert("RGBA"))


def drawn(page, canvas):
    """The corners of all that is on a canvas, in the source's pixels."""
    alpha = pixels(page.locator(canvas).evaluate("canvas => canvas.toDataURL()"))[..., 3]
    rows, columns = np.nonzero(alpha)
    return np.array([columns.min(), rows.min(), columns.max(), rows.max()]) * 96 / alpha.shape[1]


def video_row(page, row):
    """(96, 3) RGB from the left edge of what the video shows."""
    script = """(video, row) => {
        const pen = new OffscreenCanvas(96, 64).getContext("2d");
        pen.drawImage(video, 0, 0);
        return [...pen.getImageData(0, row, 96, 1).data];
    }"""
    return np.reshape(page.locator("video").evaluate(script, row), (96, 4))[:, :3]


def click(page, selector, across, down):
    box = page.locator(selector).bounding_box()
    page.locator(selector).click(position={"x": across * box["width"], "y": down * box["height"]})


def press(page, keys):
    for key in keys.split():
        page.keyboard.press(key)


def options_of(text):
    return build_parser().parse_args(["replay", "a.jsonl", *shlex.split(text)])


def test_names_stay_text_and_the_folder_stays_private(page, path):
    assert page.locator("h1").text_content() == NAME
    assert page.locator("#class option").all_text_contents() == ["All", MARKUP, "person"]
    assert page.locator("h3").first.text_content() == f"Across {MARKUP}"
    assert page.locator("b, img[src=x]").count() == 0
    assert path.parent.name not in path.read_text(encoding="utf-8")
    assert options_of(page.input_value("#options")).lines == [f"{MARKUP}=48,0,48,64"]


def test_each_tubelet_has_its_own_thumbnail_and_a_bar_that_seeks(page):
    red, blue = (
        np.median(pixels(each.get_attribute("src")), (0, 1))[:3] for each in page.locator(".row img").all()
    )
    assert (red.argmax(), blue.argmax()) == (0, 2)
    page.locator(".row img").last.click()
    expect(page.locator("#now")).to_have_text("0:05")
    click(page, ".bar >> nth=0", 0.65, 0.5)
    expect(page.locator("#now")).to_have_text("0:02")
    page.click("#play")
    expect(page.locator("#now")).to_have_text("0:09")


def test_the_box_is_on_its_object_in_a_part_with_a_clock(browser, tmp_path):
    """The video's white square is at twice the frame's number."""
    frames = [make_frame(n, [[2 * n, 52, 2 * n + 8, 60]]) for n in range(40)]
    path = report(tmp_path, frames, "--start", "0.4", "--start-time", "2027-01-04T08:00+05:30")
    with opened(browser, path, timezone_id="America/Lima") as page:
        page.locator("#position").fill("10")
        expect(page.locator("#now")).to_have_text("08:00:01")
        square = np.flatnonzero(video_row(page, 56)[:, 0] > 150)
        assert square[0] > 45
        assert drawn(page, "#boxes")[[0, 2, 3]] == pytest.approx([square[0], square[-1] + 1, 60], abs=1)


def test_the_filter_reaches_the_timeline_the_paths_and_the_charts(page):
    page.select_option("#class", "person")
    assert page.locator(".caption > :first-child").all_text_contents() == ["person 1"]
    assert drawn(page, "#paths") == pytest.approx([9, 24, 87, 24], abs=1)
    page.locator("#to").fill("2")
    assert drawn(page, "#paths") == pytest.approx([9, 24, 49, 24], abs=1)
    page.select_option("#class", MARKUP)
    assert page.text_content("#shown") == "0 of 2"
    assert f"till: no {MARKUP}" in page.text_content("#charts")
    page.locator("#to").fill("10")
    page.select_option("#class", "All")
    page.locator("#from").fill("5")
    assert page.locator(".caption > :first-child").all_text_contents() == [f"{MARKUP} 2"]


def test_the_charts_have_the_counts(page):
    assert page.locator("figure").first.locator("rect").all_text_contents() == ["0:00 to 0:05, right: 1"]
    visits = page.locator("figure", has_text="Visits to till")
    visits.locator("summary").click()
    expect(visits.locator("td")).to_have_text(["0:00 to 0:05", "1", "1.3", "0", "0:05 to 0:10", "0", "", "0"])


def test_what_is_drawn_is_copied_as_options(page):
    for _ in range(2):
        page.get_by_text("Remove").first.click()
    page.click("#add-zone")
    for corner in (0.25, 0.25), (0.75, 0.25), (0.5, 0.75), (0.25, 0.25):
        click(page, "#board", *corner)
    page.fill("#shapes input", "-Ann's $(desk)")
    page.click("#copy")
    expect(page.locator("#copy")).to_have_text("Copied")
    copied = options_of(page.evaluate("navigator.clipboard.readText()"))
    assert (copied.lines, copied.zones) == ([], ["-Ann's $(desk)=24,16,72,16,48,48"])


def test_by_keyboard_alone(page):
    press(page, "Tab " * 7 + "End")
    expect(page.locator("#now")).to_have_text("0:05")
    press(page, "Tab Tab Enter ArrowUp Enter ArrowDown Shift+ArrowDown ArrowLeft Enter")
    assert options_of(page.input_value("#options")).lines[1] == "line 1=48,30,46,33"


def test_a_narrow_screen_needs_no_scrolling_sideways(browser, path):
    with opened(browser, path, width=320, height=640) as page:
        assert page.evaluate("document.documentElement.scrollWidth") == 320
        assert page.locator(".lane").first.bounding_box()["width"] > 80


def test_of_5000_tracks_only_those_in_sight_are_elements(browser, tmp_path):
    frames = [make_frame(n, [[5, 5, 6, 6]] * 500, ids=range(500 * n + 1, 500 * n + 501)) for n in range(10)]
    with opened(browser, report(tmp_path, frames)) as page:
        page.press("#list", "End")
        expect(page.locator('[aria-selected="true"]')).to_contain_text("person 5000")
        assert page.locator("*").count() < 300


def test_a_jump_of_a_day_and_a_run_with_no_object(browser, tmp_path):
    frames = [replace(make_frame(n), time=time) for n, time in enumerate([0, 0.04, 86_400, 86_400.04])]
    with opened(browser, report(tmp_path, frames)) as page:
        assert page.text_content("#shown") == "0 of 0"
        assert page.locator("video").evaluate("video => video.duration") == pytest.approx(86_400, abs=5)


def test_follow_on_large_images_gives_a_smaller_video_of_the_same_colours(browser, tmp_path):
    for index in range(3):
        Image.fromarray(scene(index, 501, 1201)).save(tmp_path / f"{index}.bmp")
    path = tmp_path / "report.html"
    assert (
        main(["follow", str(tmp_path), "--box", "200,500,300,700", "--backend", "cpu", "-o", str(path)]) == 0
    )
    with opened(browser, path) as page:
        assert page.locator("video").evaluate("video => [video.videoWidth, video.videoHeight]") == [400, 960]
        assert video_row(page, 10)[10] == pytest.approx([200, 40, 40], abs=8)
        assert page.locator(".caption > :first-child").all_text_contents() == ["object 1"]
