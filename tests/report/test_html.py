"""HTML pages, tested in a real browser."""

import re
import shutil
from itertools import combinations

import pytest
lazy from playwright.sync_api import sync_playwright

from spamfilter import Filter
from spamfilter.report.html import render_explanation_page
from tests.report.messages import HTML_MESSAGE, INJECTION_MESSAGE, LONG_WORD_MESSAGE
from tests.support import build_mails, generate_messages, run_command, skip_unless_ci, write_mbox

CHROMIUM_ARGUMENTS = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND",
]
# Returns the bounding box of each visible line of text, and the horizontal limits of its container.
GET_TEXT_BOXES = """() => {
    const boxes = [], walker = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
    while (walker.nextNode()) {
        const node = walker.currentNode, range = document.createRange(), parent = node.parentElement;
        if (!node.data.trim() || !parent.checkVisibility() || parent.closest('.message, .scroll-x')) continue;
        range.selectNodeContents(node);
        const frame = (parent.closest('svg') ?? document.documentElement).getBoundingClientRect();
        for (const box of range.getClientRects())
            boxes.push([node.data, box.left, box.top, box.right, box.bottom, frame.left, frame.right]);
    }
    return boxes;
}"""


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        skip_unless_ci("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=CHROMIUM_ARGUMENTS)


@pytest.fixture
def open_page(browser):
    """Return a function that opens a page. Fail if any page makes a request or opens a dialog."""
    context, events = browser.new_context(offline=True), []

    def open_page(html, width=1200, color_scheme="light"):
        page = context.new_page()
        page.on("request", events.append)
        page.on("dialog", events.append)
        page.set_viewport_size({"width": width, "height": 700})
        page.emulate_media(color_scheme=color_scheme)
        page.set_content(html)
        return page

    yield open_page
    context.close()
    assert not events


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    with Filter(tmp_path_factory.mktemp("pages") / "model") as spam_filter:
        spam_filter.learn_all(build_mails(generate_messages(200)))
        spam_filter.learn(LONG_WORD_MESSAGE, "spam")
        yield spam_filter


def assert_no_clipping_or_overlap(page):
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    boxes = page.evaluate(GET_TEXT_BOXES)
    assert len(boxes) > 20
    assert not [text for text, left, _, right, _, start, end in boxes if left < start - 1 or right > end + 1]
    for first, second in combinations(boxes, 2):
        width, height = (
            min(first[axis + 2], second[axis + 2]) - max(first[axis], second[axis]) for axis in (1, 2)
        )
        assert width < 2 or height < 5, (first, second)


def assert_no_active_content(page):
    assert not page.locator("script, img, link, iframe, object, form, [src], [href]:not([href^='#'])").count()
    assert "default-src 'none'" in page.locator("meta[http-equiv]").get_attribute("content")


def test_message_is_colored_and_escaped(open_page, model, tmp_path):
    run_command(
        "explain", "--model", model.path, "--html", tmp_path / "page", stdin=INJECTION_MESSAGE + b" lunch"
    )
    page = open_page((tmp_path / "page").read_text())
    assert_no_active_content(page)
    assert {"cash", "prize"} <= set(page.locator(".message mark.spam").all_inner_texts())
    assert "lunch" in page.locator(".message mark.ham").all_inner_texts()
    assert "<script>alert(1)</script>" in page.locator(".mail").inner_text()


def test_outlier_word_does_not_set_color_scale(open_page, model):
    words = " ".join(raw.decode().partition("\n\n")[2] for _, raw in generate_messages(4, seed=3))
    page = open_page(render_explanation_page(model.explain(f"{words} {'_' * 500}")))
    intensities = page.locator(".message mark").evaluate_all(
        "elements => elements.map(mark => mark.style.getPropertyValue('--intensity'))"
    )
    assert sum(float(intensity) > 0.5 for intensity in intensities) >= 3


@pytest.mark.parametrize("width", [320, 1200])
@pytest.mark.parametrize("message", [HTML_MESSAGE, LONG_WORD_MESSAGE], ids=["html", "long words"])
def test_text_is_not_clipped_or_overlapped(open_page, model, message, width):
    page = open_page(render_explanation_page(model.explain(message, without=["pills"], precedents=3)), width)
    page.add_style_tag(content=".mail { max-height: none }")  # scrolled-out text would count as overlap
    page.locator("details").evaluate_all("elements => elements.forEach(details => details.open = true)")
    assert_no_clipping_or_overlap(page)


def test_keyboard_expands_reason_and_follows_its_link(open_page, model):
    explanation = model.explain(HTML_MESSAGE)
    page = open_page(render_explanation_page(explanation))
    for _ in range(30):
        page.keyboard.press("Tab")
        if page.locator("#reason-1 summary:focus").count():
            break
    assert not page.locator("#reason-1 .words").is_visible()
    page.keyboard.press("Enter")
    assert explanation.reasons[0].words[0].word in page.locator("#reason-1 .words").inner_text()
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    assert explanation.reasons[0].text in page.locator(".mail :target").inner_text()


def test_page_follows_color_scheme(open_page, model):
    def measure_brightness(page, css_property):
        return (
            sum(
                map(int, re.findall(r"\d+", page.evaluate(f"getComputedStyle(document.body).{css_property}")))
            )
            / 3
        )

    dark, light = (
        open_page(render_explanation_page(model.explain(HTML_MESSAGE)), color_scheme=name)
        for name in ("dark", "light")
    )
    assert measure_brightness(dark, "backgroundColor") < 50 < 200 < measure_brightness(dark, "color")
    assert measure_brightness(light, "color") < 50 < 200 < measure_brightness(light, "backgroundColor")


def test_notebook_links_stay_inside_iframe(open_page, model):
    notebook = open_page(f"<h1>Notes</h1>{model.explain(HTML_MESSAGE)._repr_html_()}")
    frame = notebook.frame_locator("iframe")
    frame.locator(".message a.badge").first.click()
    assert frame.locator("details:target").count() == 1
    assert "Verdict: spam" in frame.locator("h1").inner_text()


def test_evaluation_page_matches_terminal_output(open_page, tmp_path):
    ham, spam = (
        [raw for raw_label, raw in generate_messages(200) if raw_label == label] for label in ("ham", "spam")
    )
    mislabeled = INJECTION_MESSAGE + b" winner cheap pills offer click urgent lottery bonus"
    source_options = [
        "--ham",
        write_mbox(tmp_path / "a", [*ham, mislabeled]),
        "--spam",
        write_mbox(tmp_path / "b", spam),
    ]
    text = run_command("evaluate", *source_options, "--folds", 2, "--html", tmp_path / "page").stdout.decode()
    page = open_page((tmp_path / "page").read_text(), 360)
    assert_no_active_content(page)
    assert_no_clipping_or_overlap(page)
    assert "<script>" in page.inner_text("body")
    for label, expected_count in (("ham", 101), ("spam", 100)):
        row = page.locator("tr", has_text=f"is {label}").first.inner_text()
        assert sum(map(int, re.findall(r"(\d+) \(", row))) == expected_count
        assert " ".join(row.split()) in " ".join(text.split())
    calibration = page.locator("svg[aria-label=Calibration]")
    assert calibration.locator(".whisker").count() == calibration.locator("circle").count() > 1
    assert sum(map(int, calibration.locator(".caption").all_text_contents())) == 201
