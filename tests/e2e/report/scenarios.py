"""What a reader does with a report. Usage: scenarios.py SCENARIO FILE"""

import re
import sys

from browser import (
    CHART,
    chart_texts,
    chromium,
    holder,
    opened,
    pick,
    point_at,
    stretch,
)
from explorer import busy, missing_ranks  # noqa: F401
from playwright.sync_api import expect

MARKUP = "</script><img src=x onerror=alert(1)>"


def starved(browser, path):
    """`training` with 4 layers on a device that it fills."""
    with opened(browser, path, java_script_enabled=False) as page:
        expect(page.locator("h1")).to_contain_text(
            re.compile(
                "1 request for 6 MiB failed on device 0 at forward .*, while log_loss"
            )
        )
        expect(page.locator(".finding .kind").first).to_have_text("failed_allocation")
        expect(page.locator(".finding .here").first).to_contain_text("// @activations")
        expect(page.locator(".finding .stack").first).to_contain_text("train_step")
        expect(page.locator(".finding summary", has_text="leaked")).to_contain_text(
            "// @loss"
        )
        expect(page.locator("#timeline")).to_be_hidden()
    with opened(browser, path) as page:
        use_timeline(page)
        use_flame(page)
        use_tables(page)
        use_theme(page)


def use_timeline(page):
    texts = "|".join(chart_texts(page))
    for label in ["peak ", "6 MiB refused", "epoch 1", "exited", "device size 128 MiB"]:
        assert label in texts, texts
    heading = page.locator("#holders h3").first
    expect(heading).to_contain_text("Peak")
    expect(page.locator("#holders")).to_contain_text("reserved")

    # The longest time for which only one layer's weights were there.
    samples = page.evaluate("data.processes[0].views[0].samples")
    first, second = (
        next(sample[0] for sample in samples if sample[1] == mib << 20)
        for mib in (8, 16)
    )
    whole = stretch(page)
    page.locator("#chart").press("Home")
    while (shown := stretch(page))[1] - shown[0] > 8 * (second - whole[0]):
        page.click("#zoom-in")
    page.mouse.click(*point_at(page, (first + second) / 2))
    expect(heading).to_contain_text(re.compile("^8 MiB live"))
    expect(page.locator("#holders summary")).to_have_count(1)
    holder(page, "load_weights").click()
    expect(page.locator("#holders .stack")).to_contain_text("// @weights")

    page.click("#zoom-reset")
    assert stretch(page) == whole
    third = (whole[1] - whole[0]) / 3
    page.mouse.move(*point_at(page, whole[0] + third))
    page.mouse.down()
    page.mouse.move(*point_at(page, whole[1] - third), steps=4)
    page.mouse.up()
    zoomed = stretch(page)
    assert (
        abs(zoomed[0] - whole[0] - third) < third / 20
        and abs(whole[1] - zoomed[1] - third) < third / 20
    ), zoomed

    chart = page.locator("#chart")
    chart.press("0")
    assert stretch(page) == whole
    chart.press("p")
    at_peak = chart.get_attribute("aria-valuetext")
    chart.press("ArrowLeft")
    expect(chart).not_to_have_attribute("aria-valuetext", at_peak)
    chart.press("End")
    expect(holder(page, "log_loss")).to_contain_text("100%")
    page.select_option(
        "#go-to", label=page.locator("#go-to option", has_text="epoch 2").text_content()
    )
    expect(holder(page, "log_loss")).to_contain_text("15 MiB")


def use_flame(page):
    frames = page.locator("#flame-graph button")
    expect(frames.filter(has_text="load_weights")).to_contain_text("32 MiB")
    page.fill("#flame-search", "LOAD_w")
    expect(page.locator("#flame-graph .match")).to_have_count(1)
    expect(page.locator("#flame-note")).to_contain_text("32 MiB")
    frames.filter(has_text="make_optimizer").click()
    expect(frames.filter(has_text="load_weights")).to_have_count(0)
    page.keyboard.press("Escape")
    expect(frames.first).to_be_focused()
    page.keyboard.press("ArrowDown")
    expect(frames.nth(1)).to_be_focused()
    for measure, has, lacks in [
        ("At the end", "log_loss", "load_weights"),
        ("chosen moment", "load_weights", "forward"),
        ("in total", "backward", "nothing"),
    ]:
        pick(page, "measure", measure)
        expect(frames.filter(has_text=has)).to_have_count(1)
        expect(frames.filter(has_text=lacks)).to_have_count(0)
    page.check("#flame-invert")
    expect(frames.nth(1)).to_contain_text("forward")


def use_tables(page):
    rows = page.locator("#table tr.opens")
    page.locator("#table th button", has_text="Allocated in total").click()
    expect(rows.first).to_contain_text("forward")

    pick(page, "which-table", "Allocations")
    expect(rows).to_have_count(20)
    page.click("#table-more")
    assert rows.count() > 20
    page.fill("#table-search", "load_weights")
    expect(rows).to_have_count(4)
    page.select_option("#table-filter", "live")
    expect(rows).to_have_count(0)
    page.fill("#table-search", "")
    address = rows.first.locator(".address").text_content()
    page.fill("#table-search", hex(int(address, 16) + 4097))
    expect(rows.locator(".address")).to_have_text([address])
    rows.locator("button").press("Enter")
    expect(page.locator("#table .opened")).to_contain_text("// @loss")

    page.select_option("#table-filter", "all")
    page.fill("#table-search", "float")
    pick(page, "which-table", "Buffers")
    expect(rows.first).to_contain_text("#1 float[4194304]")
    expect(rows.first.locator(".address")).to_have_text([re.compile("^0x")] * 2)
    rows.first.click()
    expect(page.locator("#table .opened")).to_contain_text("#2 float[1024]")


def use_theme(page):
    def colours():
        body = page.evaluate("getComputedStyle(document.body).backgroundColor")
        return body, page.evaluate(f"{CHART}.getOption().series[1].areaStyle.color")

    light = colours()
    page.click("#theme")
    assert all(before != after for before, after in zip(light, colours()))


def markup(browser, path):
    with opened(browser, path, color_scheme="dark") as page:
        expect(page.locator("h1")).to_contain_text(MARKUP)
        expect(page.locator(".here")).to_contain_text("<!--<script></pre><img")
        holder(page, MARKUP).click()
        expect(page.locator("#holders .stack")).to_contain_text(MARKUP)
        page.locator("#flame-graph button", has_text=MARKUP).hover()
        expect(page.locator("#flame-detail")).to_contain_text(MARKUP)
        page.mouse.move(
            *point_at(
                page,
                page.evaluate("data.processes[0].duration - 1"),
            )
        )
        expect(page.locator(".tip")).to_be_visible()
        page.select_option("#go-to", index=3)
        expect(page.locator("#holders h3").first).to_contain_text(
            "before {b|c} " + MARKUP
        )
        pick(page, "which-table", "Allocations")
        page.fill("#table-search", "<img")
        page.locator("#table tr.opens").click()
        expect(page.locator("#table .opened")).to_contain_text(MARKUP)
        expect(page.locator("img")).to_have_count(0)
        assert "\u202e" not in page.content()


def ranks(browser, path):
    """Three ranks of `training`, of which rank 1 has twice the layers."""
    with opened(browser, path) as page:
        expect(page.locator(".finding summary", has_text="leaked")).to_contain_text(
            "in all 3 processes here"
        )
        rows = page.locator("#processes tbody tr")
        expect(rows.locator("a")).to_have_text([re.compile("rank [012]")] * 3)
        expect(rows.filter(has=page.locator(".worse"))).to_contain_text("rank 1")
        expect(holder(page, "load_weights")).to_contain_text("32 MiB")
        rows.locator("a", has_text="rank 2").press("Enter")
        expect(holder(page, "load_weights")).to_contain_text("16 MiB")
        expect(page.locator("[data-only-for]:visible")).to_contain_text(["rank 2"] * 2)


def diff(browser, path):
    """`training` with 2 layers, and then with 4."""
    with opened(browser, path) as page:
        expect(page.locator("h1")).to_have_text(
            re.compile("The peak rose by .*more than is allowed")
        )
        row = page.locator(
            "#changes tbody tr", has=page.locator("summary", has_text="load_weights")
        )
        expect(row).to_contain_text("+16 MiB")
        row.locator("summary").click()
        expect(row.locator(".stack code").first).to_be_visible()
        frames = page.locator("#flame-graph button")
        expect(frames.filter(has_text="load_weights")).to_contain_text("16 MiB")
        pick(page, "measure", "shrank")
        expect(frames.filter(has_text="load_weights")).to_have_count(0)


def folded(browser, path):
    """`loop mixed`, whose call paths are up to eight wrappers deep."""
    with opened(browser, path) as page:
        holder(page, "work").click()
        stack = page.locator(
            "#holders .stack", has_text="frames in libraries and wrappers"
        ).first
        expect(stack.locator(".call-site")).to_be_visible()
        inner = stack.locator("ol li").first
        expect(inner).to_be_hidden()
        stack.locator("summary").press("Enter")
        expect(inner).to_be_visible()
        expect(inner).to_contain_text("allocate")


def llama_cpp(browser, path):
    """The parts of the peak are named in every view, and a narrow window cuts none off."""
    with opened(browser, path) as page:
        for label in ["weights", "KV cache", "compute buffers"]:
            for view in ["#peaks td", "#holders summary", "#flame-graph button"]:
                expect(page.locator(view, has_text=f"{label}:").first).to_be_visible()
        expect(page.locator(".figures")).to_contain_text("with pinned host memory")
        for width in [1280, 800]:
            page.set_viewport_size({"width": width, "height": 900})
            assert page.locator("#peaks, #peaks .site > *").evaluate_all(
                "all => all.every(it => it.scrollWidth <= it.clientWidth)"
            ), width


def fragmented(browser, path):
    """`fragmented pinned`: a label is left in each of 15 segments, and 32 MiB is refused."""
    colours = set()
    for scheme in ["light", "dark"]:
        with opened(
            browser, path, java_script_enabled=False, color_scheme=scheme
        ) as page:
            expect(page.locator("h1")).to_contain_text(
                "while 119.1 MiB was idle in pieces of up to 7.9 MiB"
            )
            expect(page.locator(".finding table").first).to_contain_text("keep_label")
            failure, peak = page.locator("#segments figure").all()
            expect(failure.locator("h3")).to_contain_text("when 32 MiB was refused")
            expect(peak.locator("h3")).to_contain_text("at its peak")
            expect(peak.locator("tbody tr").first).to_contain_text("load_batch")
            expect(failure.locator("tbody tr")).to_have_count(1)
            expect(failure.locator(".outline")).to_have_count(15)
            expect(failure.locator(".outline title").first).to_contain_text(
                "7.9 MiB idle"
            )

            # The labels have one colour in both, and the batches fill three quarters at the peak.
            def share(figure, colour):
                length = "path => path.getTotalLength()"
                blocks, whole = (
                    figure.locator(f"path.{name}").first.evaluate(length)
                    for name in [colour, "idle"]
                )
                return blocks / whole

            assert share(failure, "c0") == share(peak, "c0") < 0.03
            assert 0.7 < share(peak, "c1") < 0.8 and not failure.locator(".c1").count()
            for name in ["c0", "idle"]:
                drawn = failure.locator(f"path.{name}").first
                swatch = failure.locator(f".swatch.{name}")
                colour = drawn.evaluate("path => getComputedStyle(path).stroke")
                expect(swatch).to_have_css("background-color", colour)
                colours.add(colour)
    assert len(colours) == 4, colours


def gap(browser, path):
    with opened(browser, path) as page:
        expect(page.locator("h1")).to_contain_text("the recording has gaps")
        texts = chart_texts(page)
        assert "events lost" in texts and "running" in texts, texts


def empty(browser, path):
    with opened(browser, path) as page:
        expect(page.locator("h1")).to_have_text("Nothing was recorded")


with chromium() as started:
    globals()[sys.argv[1]](started, sys.argv[2])
