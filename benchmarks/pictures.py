"""Makes the pictures of docs/jobs.md and docs/report.png, by running that page's commands."""

import argparse
import contextlib
import csv
import html
import io
import shutil
import tempfile
from pathlib import Path

from PIL import Image, ImageDraw

from tests.manual import ROOT, commands, run
from tests.media.browser import chromium, opened
from tubelet.media.reader import open_source

SHAPES = "--line road=420,150,420,450 --zone corner=520,170,720,170,720,400,520,400"
TABLES = {
    "traffic": ("counts.csv", "start_wall_time name direction label count"),
    "dwell": ("dwell.csv", "start end name label count mean_occupancy max_occupancy mean_dwell cut_off"),
}
STYLE = "table{font:14px sans-serif;border-collapse:collapse}td,th{border:1px solid #bbb;padding:3px 8px}"


def report(browser, path, width, **shot):
    with opened(browser, path, width) as page:
        page.locator(".bar").nth(2).click()
        page.wait_for_function("() => !document.querySelector('video').seeking")
        page.mouse.move(0, 0)
        page.wait_for_timeout(1000)
        first = page.locator("section").first.bounding_box()
        clip = {"x": 0, "y": 0, "width": width, "height": first["y"] + first["height"] + 6}
        return Image.open(io.BytesIO(page.screenshot(**shot or {"clip": clip})))


def table(browser, path, columns):
    rows = [[row[name] for name in columns] for row in csv.DictReader(path.read_text().splitlines())]
    cells = [("th", columns), *(("td", row) for row in rows)]
    lines = ("<tr>" + "".join(f"<{tag}>{html.escape(cell)}" for cell in row) for tag, row in cells)
    with browser.new_page() as page:
        page.set_content(f"<style>{STYLE}</style><table>{''.join(lines)}</table>")
        return Image.open(io.BytesIO(page.locator("table").screenshot()))


def last_frame(path):
    with contextlib.closing(open_source(path).pictures()) as pictures:
        *_, last = pictures
    return Image.fromarray(last.image)


def labelled(folder, width=320, height=240):
    paths = sorted(folder.glob("images/*.jpg"))
    sheet = Image.new("RGB", (len(paths) * (width + 4) - 4, height), "white")
    for place, path in enumerate(paths):
        image = Image.open(path).resize((width, height))
        for line in (folder / "labels" / f"{path.stem}.txt").read_text().splitlines():
            _, x, y, w, h = map(float, line.split())
            box = (x - w / 2) * width, (y - h / 2) * height, (x + w / 2) * width, (y + h / 2) * height
            ImageDraw.Draw(image).rectangle(box, outline="yellow")
        sheet.paste(image, (place * (width + 4), 0))
    return sheet


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tracks", type=Path, help="the first command's results, to save running it")
    tracks = parser.parse_args().tracks
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        shutil.copytree(ROOT / "examples", folder / "examples")
        if tracks:
            shutil.copy(tracks, folder / "tracks.jsonl")
        everything = f"tubelet replay tracks.jsonl --source examples/street.mp4 {SHAPES} -o all.html"
        for command in [*commands("docs/jobs.md")[bool(tracks) :], everything]:
            run(command, folder)
        pictures = {"clip": last_frame(folder / "clip.mp4"), "labels": labelled(folder / "dataset")}
        with chromium() as browser:
            pictures["review"] = report(browser, folder / "report.html", 1000)
            for name, (file, columns) in TABLES.items():
                pictures[name] = table(browser, folder / file, columns.split())
            whole = report(browser, folder / "all.html", 1000, full_page=True)
    whole.convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE, kmeans=3).save(
        ROOT / "docs/report.png", optimize=True
    )
    (ROOT / "docs/jobs").mkdir(exist_ok=True)
    for name, picture in pictures.items():
        picture.save(ROOT / f"docs/jobs/{name}.webp", lossless=name in TABLES, quality=75)


if __name__ == "__main__":
    main()
