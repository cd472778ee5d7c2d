"""What a reader does to a page, and reads off it."""

import json

PHONE = {"width": 360, "height": 700}


def figure(part, title):
    return part.locator(f"figure:has(drift-chart[aria-label^='Chart: {title}'])").first


def chart_in(part, title):
    return json.loads(figure(part, title).locator("drift-chart").get_attribute("data-chart"))


def series_in(part, title):
    return {series["label"]: series for series in chart_in(part, title)["series"]}


def facts_in(part):
    pairs = part.locator(".facts").first.locator("div").all_inner_texts()
    return dict(pair.split("\n", 1) for pair in pairs)


def point_at(chart, share):
    """Move the mouse this far across a figure's plot."""
    area = chart.locator(".u-over")
    chart.scroll_into_view_if_needed()
    box = chart.evaluate("figure => figure.querySelector('.u-over').getBoundingClientRect().toJSON()")
    area.page.mouse.move(box["x"] + share * box["width"], box["y"] + 50, steps=2)


def drag(chart, start, end, meanwhile=lambda: None):
    point_at(chart, start)
    chart.page.mouse.down()
    point_at(chart, (start + end) / 2)
    meanwhile()
    point_at(chart, end)
    chart.page.mouse.up()


def fits_a_phone(page):
    page.set_viewport_size(PHONE)
    return page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]
