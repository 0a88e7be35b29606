"""The page in real Chromium, against a running watch."""

import re
import shutil
from contextlib import ExitStack

import pytest
from playwright.sync_api import expect, sync_playwright

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
BY_SENSOR = ("-x", "x", "-y", "y", "--by=sensor")
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    if not (program := shutil.which("chromium")):
        pytest.skip("chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=QUIET)


@pytest.fixture
def visit(browser):
    """Every visit also shows that the page throws nothing, runs no user's text and asks no one else."""
    faults = []

    def open_page(watch, path="/", **settings):
        page = stack.enter_context(browser.new_context(**settings)).new_page()
        page.on("pageerror", lambda error: faults.append(error))
        page.on("dialog", lambda dialog: (faults.append(dialog), dialog.dismiss()))
        page.on("request", lambda sent: sent.url.startswith(f"{watch.url}/") or faults.append(sent))
        page.on("console", lambda line: "Failed to load" in line.text or faults.append(line.text))
        page.goto(watch.url + path)
        expect(page.locator("#link")).to_have_text("live")
        return page

    with ExitStack() as stack:
        yield open_page
    assert not faults


def names(page):
    return expect(page.locator("td.name"))


def press(page, name):
    page.get_by_role("button", name=name).click()


def figures(page, where):
    return dict(text.split("\n") for text in page.locator(f"{where} div").all_inner_texts())


def line(sensor, slope=2):
    return [{"x": x, "sensor": sensor, "y": slope * x} for x in range(4)]


def test_the_table_puts_the_most_urgent_first(visit, tanks):
    page = visit(tanks)
    names(page).to_have_text(["empty", "<script>", "slow", "steady", "new"])
    expect(page.locator("[data-text=outlook]")).to_have_text(
        ["already past", re.compile(r"in 2\.\d h"), "in 26 h", "no clear trend", "–"]
    )
    expect(page.locator("td.status")).to_have_text(["ok"] * 4 + ["warming up"])
    expect(page.locator("td.rate").nth(1)).to_have_text(re.compile(r"-30 per hour-30\.\d+ to -29\.\d+"))
    expect(page.locator("td.seen").first).to_have_text(re.compile("just now|ago"))
    expect(page.locator("#past")).to_have_text("1 past the threshold")
    wanted = {"series": "5", "rows": "243", "missing": "1", "bad": "0", "late": "0", "outliers": "1"}
    assert figures(page, "#totals") == wanted


def test_sorting_and_searching(visit, tanks):
    page = visit(tanks)
    press(page, "Rate")
    names(page).to_have_text(["empty", "<script>", "slow", "steady", "new"])
    press(page, "Rate")
    names(page).to_have_text(["steady", "slow", "<script>", "empty", "new"])
    expect(page.locator("th.rate")).to_have_attribute("aria-sort", "descending")
    press(page, "Series")
    names(page).to_have_text(["<script>", "empty", "new", "slow", "steady"])
    for search, found in (("<SCR", ["<script>"]), ("warming up", ["new"]), ("nothing", [])):
        page.fill("#search", search)
        names(page).to_have_text(found)
    expect(page.locator("#empty")).to_have_text("No series matches.")


def test_the_chart_shows_the_chosen_series(visit, tanks):
    page = visit(tanks, timezone_id="America/Lima")
    press(page, "<script>")
    expect(page.locator("h2")).to_have_text("<script>")
    assert figures(page, "#counts").items() >= {"in the fit": "60", "rows": "62", "missing": "1"}.items()
    paths = dict(
        page.eval_on_selector_all("#chart path", "all => all.map(p => [p.classList[0], p.outerHTML])")
    )
    assert paths.keys() >= {"band", "line", "forecast", "threshold", "crossing"}
    assert (paths["point"].count("M"), paths["outlier"].count("M")) == (60, 1)

    # 200 - 0.5 a minute is 100 after 200 minutes: at 11:20 UTC, which is 16:50 on the server's clock.
    expect(page.locator("#summary")).to_contain_text(re.compile("reaches 100 .*16:(49|50)"))
    x, y = map(float, re.search(r"M([\d.]+),([\d.]+)", paths["crossing"]).groups())
    places = dict(
        page.eval_on_selector_all("#chart text", "all => all.map(t => [t.textContent, t.getAttribute('x')])")
    )
    three, four = float(places["15:00"]), float(places["16:00"])
    assert (x - four) / (four - three) == pytest.approx(50 / 60, abs=0.02)
    assert y == pytest.approx(float(re.search(r",([\d.]+)H", paths["threshold"])[1]), abs=0.1)

    page.uncheck("#ahead")
    expect(page.locator("#chart .crossing")).to_have_count(0)


def test_names_are_text(visit, served):
    sensors = [
        "<script>alert(1)</script>",
        '"><img src=x onerror=alert(1)>',
        "a&b=c#d+%41",
        "__proto__",
        "é" * 500,
    ]
    watch = served("-x", "x", "-y", "y", "--by=sensor").send(
        r for s in [*sensors, "a\u202eb"] for r in line(s)
    )
    page = visit(watch)
    for shown in [*sensors, "a\\u202eb"]:
        page.get_by_role("button", name=shown, exact=True).click()
        expect(page.locator("h2")).to_have_text(shown)
    assert page.locator("main img, main script").count() == 0


def test_it_follows_the_feed_and_says_when_it_is_lost(visit, served):
    watch = served(*BY_SENSOR)
    page = visit(watch)
    expect(page.locator("#empty")).to_have_text("Waiting for the first reading.")
    watch.send(line("a"))
    expect(page.locator("td [data-text=rate]")).to_have_text("2 per x")
    watch.stop()
    expect(page.get_by_role("alert")).to_contain_text("Connection lost")
    names(page).to_have_text(["a"])
    served(*BY_SENSOR, port=watch.port).send(line("b"))
    names(page).to_have_text(["b"])
    expect(page.get_by_role("alert")).to_be_hidden()


def test_several_x_behind_a_token(visit, served):
    watch = served("-x", "a", "-x", "b", "-y", "y", token="sixteen+letters/=")
    watch.send({"a": a, "b": a * a, "y": 2 * a + 3 * a * a} for a in range(9))
    page = visit(watch, f"/?token={watch.token}")
    expect(page.locator("#summary")).to_have_text("2 per a, 3 per b")


def test_a_dark_phone(visit, tanks):
    page = visit(tanks, viewport={"width": 340, "height": 640}, color_scheme="dark", is_mobile=True)
    widest = page.eval_on_selector_all(
        "th, td, dd, svg", "all => all.map(e => e.getBoundingClientRect().right)"
    )
    assert max(widest) <= 340
    paper, ink = page.evaluate("(s => [s.backgroundColor, s.color])(getComputedStyle(document.body))")
    assert max(map(int, re.findall(r"\d+", paper))) < 50 < 200 < min(map(int, re.findall(r"\d+", ink)))
    press(page, "steady")
    expect(page.locator("#chart")).to_be_in_viewport(ratio=0.99)


def test_ten_thousand_series_come_a_page_at_a_time(visit, served):
    watch = served(*BY_SENSOR, "--every=1s").send(r for i in range(10_000) for r in line(f"s{i}", i))
    assert len(watch.request("/api/view").text) < 30_000
    page = visit(watch)
    press(page, "Series")
    press(page, "Next")
    names(page).to_have_text([f"s{i}" for i in range(50, 100)])
    expect(page.locator("#range")).to_have_text("51–100 of 10,000")
    page.fill("#search", "s9876")
    expect(page.locator("td [data-text=rate]")).to_have_text(["9876 per x"])
