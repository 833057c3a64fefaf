"""The system's Chromium, with no network."""

import contextlib
import shutil

from playwright.sync_api import sync_playwright

FLAGS = "gpu", "quic", "background-networking", "component-update", "sync"


@contextlib.contextmanager
def chromium():
    with sync_playwright() as playwright:
        flags = [f"--disable-{name}" for name in FLAGS]
        with playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags) as browser:
            yield browser


def show(page, path):
    page.goto(path.as_uri())
    page.locator("#loading:empty").wait_for(state="attached")


@contextlib.contextmanager
def opened(browser, path, width=1280, height=900, **options):
    """The report, once its video shows. Any error in it, or request for anything else, is a failure."""
    problems, own = [], (path.as_uri(), "data:", "blob:")
    with browser.new_context(viewport={"width": width, "height": height}, offline=True, **options) as context:
        page = context.new_page()
        page.on("pageerror", problems.append)
        page.on("console", lambda message: message.type == "error" and problems.append(message.text))
        page.on("request", lambda request: request.url.startswith(own) or problems.append(request.url))
        show(page, path)
        yield page
    assert not problems, problems
