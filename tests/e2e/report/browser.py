"""Opens a report in headless Chromium, and fails on any error, dialog or request."""

import os
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import expect, sync_playwright

CHART = "echarts.getInstanceByDom(document.getElementById('chart'))"
FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
# Only keeps a failure from hanging.
PATIENCE_MILLISECONDS = 120_000


@contextmanager
def chromium():
    expect.set_options(timeout=PATIENCE_MILLISECONDS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=os.environ["CHROMIUM"], args=FLAGS
        )


@contextmanager
def opened(browser, path, **options):
    address = Path(path).resolve().as_uri()
    page = browser.new_page(
        viewport={"width": 1280, "height": 900}, offline=True, **options
    )
    page.set_default_timeout(PATIENCE_MILLISECONDS)
    troubles = []
    page.on(
        "console",
        lambda message: message.type == "error" and troubles.append(message.text),
    )
    page.on("pageerror", lambda error: troubles.append(error.stack))
    page.on(
        "dialog",
        lambda dialog: (troubles.append(f"dialog: {dialog.message}"), dialog.dismiss()),
    )
    page.on(
        "request",
        lambda request: (
            request.url == address or troubles.append(f"request: {request.url}")
        ),
    )
    page.goto(address)
    assert not troubles, troubles
    yield page
    page.close()
    assert not troubles, troubles


def chart_texts(page):
    """The labels that are drawn on the canvas."""
    return page.evaluate(
        f"{CHART}.getZr().storage.getDisplayList(true).map(shape => shape.style.text).filter(Boolean)"
    )


def point_at(page, micros):
    page.locator("#chart").scroll_into_view_if_needed()
    box = page.locator("#chart").bounding_box()
    return box["x"] + page.evaluate(
        f"{CHART}.convertToPixel('grid', [{micros}, 0])[0]"
    ), box["y"] + box["height"] / 2


def stretch(page):
    return page.evaluate(
        f"(({{min, max}}) => [min, max])({CHART}.getOption().xAxis[0])"
    )


def holder(page, function):
    return page.locator("#holders summary", has_text=function)


def pick(page, group, label):
    page.locator(f"#{group} label", has_text=label).click()
