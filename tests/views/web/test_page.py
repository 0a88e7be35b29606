"""The page in real Chromium, against a running watch."""

import os
import re
import shutil
import socket
import threading
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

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
    expect(page.locator("td.value").first).to_have_text("61.5")
    expect(page.locator("[data-text=outlook]")).to_have_text(
        ["below 100", re.compile(r"100 in 2\.\d h"), "100 in 26 h", "no clear trend", "–"]
    )
    expect(page.locator("td.status")).to_have_text(["past", "soon", "ok", "ok", "warming up"])
    expect(page.locator("td.rate").nth(1)).to_have_text(re.compile(r"-30 per hour-30\.\d+ to -29\.\d+"))
    expect(page.locator("td.seen").first).to_have_text(re.compile("just now|ago"))
    expect(page.locator("#past")).to_have_text("1 past a limit")
    wanted = {"series": "5", "rows": "243", "missing": "1", "bad": "0", "spikes": "1"}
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
    for search, found in (
        ("<SCR", ["<script>"]),
        ("warming up", ["new"]),
        ("past", ["empty"]),
        ("nothing", []),
    ):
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
    assert (paths["point"].count("M"), paths["spike"].count("M")) == (60, 1)

    # 200 - 0.5 a minute is 100 after 200 minutes: at 11:20 UTC, which is 16:50 on the server's clock.
    expect(page.locator("#summary")).to_contain_text(re.compile("reaches 100 in 2.* h .*16:(49|50) IST"))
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
        page.get_by_title(shown, exact=True).click()
        expect(page.locator("h2")).to_have_text(shown)
    assert max(map(len, page.locator("td.name").all_text_contents())) == 64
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
    for button in page.locator("[data-sort]").all():
        assert min(button.bounding_box()[side] for side in ("width", "height")) >= 44

    row = page.get_by_role("button", name="steady")
    row.scroll_into_view_if_needed()
    place = page.evaluate("scrollY")
    row.click()
    expect(page.locator("#chart")).to_be_in_viewport(ratio=0.99)
    press(page, "Close")
    expect(row).to_be_focused()
    assert page.evaluate("scrollY") == place


def test_ten_thousand_series_come_a_page_at_a_time(visit, served):
    watch = served(*BY_SENSOR, every="1s").send(r for i in range(10_000) for r in line(f"s{i}", i))
    assert len(watch.request("/api/view").text) < 30_000
    page = visit(watch)
    press(page, "Series")
    press(page, "Next")
    names(page).to_have_text([f"s{i}" for i in range(50, 100)])
    expect(page.locator("#range")).to_have_text("51–100 of 10,000")
    expect(page.locator("#next")).to_be_focused()
    expect(page.locator("#next")).to_be_in_viewport()
    page.fill("#search", "s9876")
    expect(page.locator("td [data-text=rate]")).to_have_text(["9876 per x"])


def test_search_needs_no_accents_and_puts_an_exact_name_first(visit, served):
    sensors = ["Küche 2", "hinter der Küche", "Küche", "Łódź", "第\u3000二"]
    page = visit(served(*BY_SENSOR).send(r for sensor in sensors for r in line(sensor)))
    for search, found in (
        ("KUCHE", ["Küche", "Küche 2", "hinter der Küche"]),
        ("lodz", ["Łódź"]),
        ("二", ["第 二"]),
    ):
        page.fill("#search", search)
        names(page).to_have_text(found)
    assert page.locator("td.name").text_content() == "第\u3000二"


def test_the_address_keeps_the_view(visit, tanks):
    page = visit(tanks)
    press(page, "Series")
    page.fill("#search", "s")
    press(page, "steady")
    page.reload()
    expect(page.locator("h2")).to_have_text("steady")
    names(page).to_have_text(["<script>", "slow", "steady"])
    expect(visit(tanks, "/#series=slow&sort=nonsense").locator("h2")).to_have_text("slow")


def test_a_step_is_named_and_a_stale_series_keeps_its_reading(visit, served):
    watch = served("--by=tank", "--per=hour", "--below=100", "--stale-after=1s")
    levels = [300 - i + i % 3 / 2 + 600 * (i >= 40) for i in range(60)]
    page = visit(watch.send({"time": 1.8e9 + 60 * i, "tank": "a", "level": y} for i, y in enumerate(levels)))
    expect(page.locator("#events .pill")).to_have_text(["step"])
    expect(page.locator("#chart path.step")).to_have_count(1)
    expect(page.locator("#chart .spike")).to_have_count(0)
    expect(page.locator("td.status")).to_have_text("stale")
    expect(page.locator("td.value")).to_have_text("842")
    expect(page.locator("td [data-text=outlook]")).to_have_text("–")
    expect(page.locator("#zone")).to_have_text("Times are in IST (UTC+05:30).")


def test_sizes_in_bytes_fit_and_a_far_limit_leaves_room_for_the_readings(visit, served):
    watch = served("--per=day", "--above=2e12")
    watch.send({"time": 1.8e9 + 60 * i, "used": 512e9 + 1e6 * i + 1e5 * (i % 3)} for i in range(60))
    page = visit(watch, viewport={"width": 1280, "height": 700})
    expect(page.locator("td.value")).to_have_text("512.06 G")
    assert page.eval_on_selector_all("#list, td", "all => all.every(e => e.scrollWidth <= e.clientWidth)")
    dots, whole = (
        page.evaluate(f"document.querySelector('{part}').getBoundingClientRect().width")
        for part in ("#chart .point", "#chart")
    )
    assert dots > whole / 4


def test_a_calibration_has_its_offset(visit, served):
    page = visit(served("-x", "raw", "-y", "true").send({"raw": x, "true": 2 * x + 7} for x in range(5)))
    expect(page.locator("#summary")).to_contain_text(re.compile("2 per raw.*offset of 7"))


def test_a_mistyped_y_is_not_an_empty_feed(visit, served):
    watch = served("--listen=tcp://:0", "-y", "temprature")
    with socket.create_connection(("127.0.0.1", watch.listeners[0])) as link:
        link.sendall(b'{"temperature": 21.5, "humidity": 40}\n' * 5)
    page = visit(watch)
    expect(page.locator("#hint")).to_contain_text(re.compile("none was a reading.*temprature"))
    expect(page.locator("#empty")).to_be_hidden()


def test_a_lost_broker_fails_the_page_and_the_health_check(visit, served, broker):
    watch = served(f"{broker.start().url}/home/#")
    page = visit(watch)
    broker.publish([("home/a", "1,2")], retain=True)
    names(page).to_have_text(["home/a"])
    broker.stop()
    expect(page.locator("#link")).to_have_text("source lost")
    expect(page.get_by_role("alert")).to_contain_text(f"{broker.url}/home/#")
    assert (watch.request("/healthz").status, watch.json("/healthz")["status"]) == (503, "failing")
    assert "streamfit_sources_lost 1.0" in watch.request("/metrics").text
    broker.start()
    expect(page.locator("#link")).to_have_text("live")
    assert watch.request("/healthz").status == 200


def test_a_serial_port_with_millis_until_it_is_unplugged(visit, served):
    import pty

    device, port = pty.openpty()
    page = visit(served(f"serial://{os.ttyname(port)}", "-x", "millis", "-y", "temp", "--per=hour"))
    os.write(device, b"\n" + b"".join(b"millis:%d temp:%d\r\n" % (60_000 * i, 20 + i) for i in range(30)))
    expect(page.locator("td [data-text=rate]")).to_have_text("60 per hour")
    expect(page.locator("#chart")).to_contain_text("20 min")
    os.close(device)
    os.close(port)
    expect(page.locator("#link")).to_have_text("source lost")


def test_behind_a_proxy_under_a_path(visit, served):
    watch = served(*BY_SENSOR, token="0123456789abcdef").send(line("a"))

    class Proxy(BaseHTTPRequestHandler):
        """Passes on the public name, and has a login of its own."""

        def do_GET(self):
            path = (
                "/" + self.path.removeprefix("/fits").lstrip("/")
                if self.path.startswith("/fits")
                else "/none"
            )
            answer = watch.request(path, Host="plant.example", Authorization="Basic bWU6bWU=")
            self.send_response(answer.status)
            for header in answer.headers.items():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(answer.text.encode())

    with ThreadingHTTPServer(("127.0.0.1", 0), Proxy) as proxy:
        threading.Thread(target=proxy.serve_forever, args=[0.01], daemon=True).start()
        front = SimpleNamespace(url=f"http://127.0.0.1:{proxy.server_port}")
        for path in ("/fits/", "/fits"):
            names(visit(front, f"{path}?token={watch.token}")).to_have_text(["a"])
        proxy.shutdown()
