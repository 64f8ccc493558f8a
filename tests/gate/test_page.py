"""The HTML page, in a real browser."""

import os
import shutil

import pytest
from playwright.sync_api import sync_playwright

MARKUP = "</title></script><img src=x onerror=\"document.title='run'\">\x1b[31m<!-- items -->"
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--no-first-run"]


@pytest.fixture(scope="module")
def browser():
    path = shutil.which("chromium")
    if path is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=QUIET)


@pytest.fixture
def show(browser):
    """Opens a file, and then checks that it fetched nothing and raised nothing."""
    page, requests, errors = browser.new_page(), [], []
    page.set_default_timeout(0)
    page.on("request", lambda request: requests.append(request.url))
    page.on("pageerror", lambda error: errors.append(error))
    yield lambda path: page.goto(path.as_uri()) and page
    page.close()
    assert (len(requests), errors) == (1, [])


def titles(page):
    return page.locator(".item:not([hidden]) .title").all_text_contents()


def test_failures_come_first_and_the_filter_works(check, make, show, tmp_path):
    check({"a.json": [make.turn(), make.turn(99)], "b.json": make.turn(), "c.json": b""}, "--html=page.html")
    page = show(tmp_path / "page.html")
    assert page.inner_text("h1") == "✗ Failed 1 of 3 turns with findings; 1 file could not be read"
    assert page.inner_text(".problem") == "c.json: the file is empty"
    assert titles(page) == ["a.json, turn 1", "a.json, turn 0", "b.json, turn 0"]
    assert page.locator(".finding").is_visible()
    page.fill("#filter", "B.JSON")
    assert titles(page) == ["b.json, turn 0"]
    page.click("button.rule")
    assert titles(page) == ["a.json, turn 1"]
    page.click("button.rule")
    page.check("#failures")
    assert (titles(page), page.inner_text("#shown")) == (["a.json, turn 1"], "1 of 3 shown")


def test_the_timeline_is_to_scale(check, make, show, tmp_path):
    outline = "agent 0 2000\n model 100 500\n tool-a 500 1000\n tool-b 600 900\n model 1500 2000"
    check({"t.json": make.otlp(outline)}, "--html=page.html")
    page = show(tmp_path / "page.html")
    lane = page.locator(".lane").first.bounding_box()
    a, b, mark = (
        page.locator(f".lane {bar}").bounding_box() for bar in ("[title^=tool-a]", "[title^=tool-b]", ".mark")
    )
    assert b["y"] >= a["y"] + a["height"]
    shares = [((box["x"] - lane["x"]) / lane["width"], box["width"] / lane["width"]) for box in (a, mark)]
    assert shares == [pytest.approx((0.25, 0.25), abs=0.005), pytest.approx((0.5, 0.25), abs=0.005)]


def test_an_unknown_is_not_zero(check, make, show, tmp_path):
    check({"a.json": make.turn(harness_startup_ms=None, harness_teardown_ms=0)}, "--html=page.html")
    text = show(tmp_path / "page.html").inner_text(".sum")
    assert "head —" in text
    assert "tail 0ms" in text


def test_narrow_and_dark(check, make, show, tmp_path):
    check({"x" * 150 + ".json": make.run(make.turn(99, tool_name="y" * 300), harness="z" * 200)}, "--html=page.html")
    page = show(tmp_path / "page.html")
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    light = page.evaluate("getComputedStyle(document.body).backgroundColor")
    page.emulate_media(color_scheme="dark")
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") != light


def test_markup_in_a_run_stays_text(check, make, show, tmp_path):
    check({"<b>.json": make.run(make.turn(99, tool_name=MARKUP), harness=MARKUP)}, "--html=page.html")
    page = show(tmp_path / "page.html")
    assert (page.locator("img").count(), titles(page)) == (0, ["<b>.json, turn 0"])
    assert page.text_content(".lane .tool") == page.text_content(".totals td") == MARKUP.replace("\x1b", r"\x1b")


def test_a_test_runs_page(run, show, pytester):
    run(
        f"""
        def test_passes(timing): timing.turn(turn())

        @pytest.mark.parametrize("name", ["<i>"])
        @pytest.mark.timing_exempt("identity", reason={MARKUP!r})
        def test_fails(timing, name):
            timing.emit("lab", SAME, n=1, event_count=1)
            timing.emit("live", SAME, n={MARKUP!r}, event_count=2, nondeterminism_notes=[{MARKUP!r}])
        """,
        "--timing-html=page.html",
        report=False,
        xdist=True,
    )
    page = show(pytester.path / "page.html")
    assert titles(page) == ["test_it.py::test_fails[<i>]", "test_it.py::test_passes"]
    assert page.locator("img").count() == 0
    assert page.locator(".sides .group").all_text_contents() == ["semantic", "scheduler_noise_signal (not compared)"]
    assert page.locator(".differs td").all_text_contents()[:3] == ["n", "≠", "1"]
    assert page.locator(".differs").count() == 1


def test_a_turn_with_very_many_tools_is_drawn_small(check, make, tmp_path):
    outline = "\n".join(["agent 0 9000", " model 0 9000", *(f" tool {n} {n + 50}" for n in range(5000))])
    check({"t.json": make.otlp(outline)}, "--html=page.html")
    assert (tmp_path / "page.html").read_text(encoding="utf-8").count('<i class="tool" style') == 1


def test_ten_thousand_turns(check, make, show, tmp_path):
    check({"a.json": [make.turn()] * 9999 + [make.turn(99)]}, "--html=page.html")
    page = show(tmp_path / "page.html")
    assert page.locator(".title").first.text_content() == "a.json, turn 9999"
    page.fill("#filter", "turn 4321")
    assert titles(page) == ["a.json, turn 4321"]
