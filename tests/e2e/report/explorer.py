"""What a reader does with the report of `busy`, and of a job that lacks ranks."""

import re

from browser import chart_texts, holder, opened, pick, point_at, stretch
from playwright.sync_api import expect

MIB = 1 << 20


def go_to(page, place):
    page.select_option(
        "#go-to",
        label=page.locator("#go-to option", has_text=place).first.text_content(),
    )


def busy(browser, path):
    with opened(browser, path) as page:
        for step in [
            views,
            exact_moments,
            reserved,
            tooltip,
            address,
            zoom,
            bars,
            narrow,
        ]:
            step(page)


def views(page):
    heading, frames = (
        page.locator("#holders h3").first,
        page.locator("#flame-graph button"),
    )
    expect(page.locator(".figures")).to_contain_text(
        re.compile("Peak on device 0.*106 MiB.*Pinned host memory.*200 MiB")
    )
    assert {"peak 106 MiB", "device size 128 MiB"} <= set(chart_texts(page))
    for label, peak, has, lacks in [
        ("Pinned host memory", "200 MiB", "staging", "mesh"),
        ("Device 0, shared memory", "1 MiB", "result", "mesh"),
        ("Device 0 (Soft GPU 0)", "106 MiB", "mesh", "staging"),
    ]:
        page.select_option("#view", label=label)
        expect(heading).to_contain_text(re.compile(f"^{peak} live"))
        for table in ["Allocations", "Call sites"]:
            pick(page, "which-table", table)
            page.fill("#table-search", has)
            expect(page.locator("#table tr.opens")).to_have_count(1)
            page.fill("#table-search", lacks)
            expect(page.locator("#table tr.opens")).to_have_count(0)
        expect(frames.filter(has_text=has)).to_have_count(1)
        expect(frames.filter(has_text=lacks)).to_have_count(0)


def exact_moments(page):
    for place in ["100 MiB refused", "amid"]:
        go_to(page, place)
        expect(page.locator("#holders h3").first).to_contain_text(
            re.compile("^76 MiB live")
        )
        expect(page.locator("#holders summary")).to_have_count(2)
        expect(holder(page, "table")).to_contain_text("36 MiB")


def reserved(page):
    """In the pause after the mesh is made, nothing is reserved for the table."""
    samples = page.evaluate("data.processes[0].views[0].samples")
    made = next(time for time, live, *_ in samples if live == 76 * MIB)
    earlier = [reserved for time, _, reserved, _ in samples if time < made - 20_000]
    assert 40 * MIB <= max(earlier) < 44 * MIB, earlier


def tooltip(page):
    x, y = point_at(page, sum(stretch(page)) / 2)
    assert page.evaluate("scrollY") > 0
    page.mouse.move(x, y)
    expect(page.locator(".tip")).to_be_visible()
    box = page.locator(".tip").bounding_box()
    assert abs(box["y"] - y) < 40 and box["x"] - 40 < x < box["x"] + box["width"], (
        box,
        x,
        y,
    )


def address(page):
    start = page.evaluate(
        f"data.processes[0].views[1].allocations.find(row => row[1] === {200 * MIB})[0]"
    )
    for spelling in ["{:#x}", "{:X}"]:
        page.fill("#table-search", "")
        pick(page, "which-table", "Call sites")
        page.fill("#table-search", spelling.format(int(start, 16) + 70))
        expect(page.locator("#table tr.opens")).to_have_text([re.compile("staging")])


def zoom(page):
    go_to(page, "all freed")
    whole = stretch(page)
    tenth = (whole[1] - whole[0]) / 10
    page.mouse.move(*point_at(page, whole[0] + 2 * tenth))
    page.mouse.down()
    page.mouse.move(*point_at(page, whole[0] + 4 * tenth), steps=4)
    page.mouse.up()
    dragged = stretch(page)
    page.click("#zoom-in")
    closer = stretch(page)
    assert dragged[0] < closer[0] < closer[1] < dragged[1] < whole[0] + 5 * tenth, (
        dragged,
        closer,
    )

    assert (
        page.evaluate(
            "data.processes[0].duration / data.processes[0].views[0].interval"
        )
        > 2048
    )
    expect(page.locator("#closer")).to_be_hidden()
    for _ in range(8):
        page.click("#zoom-in")
    expect(page.locator("#closer code")).to_be_visible()
    print(page.locator("#closer code").text_content())
    page.click("#zoom-reset")


def bars(page):
    rows = page.locator(".lifetime")
    expect(rows.filter(has_text="mesh")).to_contain_text("after its last use")
    expect(rows.filter(has_text="table")).to_contain_text("before its first use")
    expect(rows.filter(has_text="temporary")).to_contain_text("× 30 MiB")
    expect(rows.filter(has_text="mesh").locator(".use")).to_have_count(1)


def narrow(page):
    page.set_viewport_size({"width": 800, "height": 900})
    expect(page.locator("nav a", has_text="Timeline")).to_be_visible()
    assert page.locator(".finding .kind").evaluate_all(
        "all => all.every(kind => kind.scrollWidth <= kind.clientWidth)"
    )
    assert "all freed" in chart_texts(page)
    assert not any(
        re.fullmatch(r"\d+: *", cell)
        for cell in page.locator("#facts td").all_text_contents()
    )


def missing_ranks(browser, path):
    """Ranks 0, 1 and 5 of 8, with no findings. Rank 5 has the highest peak."""
    with opened(browser, path) as page:
        expect(page.locator("h1")).to_have_text("No findings in the 3 of 8 ranks here")
        expect(page.locator("h1.good")).to_have_count(0)
        expect(page.locator("header")).to_contain_text("3 of 8 ranks")
        expect(page.locator(".warning")).to_contain_text("Missing ranks: 2-4, 6-7.")
        expect(page.locator("#processes")).to_contain_text(
            re.compile("Rank 5 peaked at .* by load_weights")
        )

        names, headings = (
            page.locator("#processes tbody a"),
            page.locator("#processes th button"),
        )
        expect(headings).to_contain_text(["Process", "Host", "Job"])
        expect(names.first).to_have_text("rank 5")
        headings.filter(has_text="Process").click()
        expect(names).to_have_text(["rank 0", "rank 1", "rank 5"])
        headings.filter(has_text="Peak").click()
        expect(names).to_have_text(["rank 5", "rank 1", "rank 0"])

        names.nth(1).click()
        pick(page, "which-table", "Allocations")
        page.click("#theme")
        page.reload()
        expect(page.locator("#process option:checked")).to_contain_text("rank 1")
        expect(holder(page, "load_weights")).to_contain_text("16 MiB")
        expect(page.locator("#which-table input:checked")).to_have_value("sites")
        expect(page.locator("#table")).to_contain_text("Allocated in total")
        expect(page.locator("#theme")).to_have_text("Light")
