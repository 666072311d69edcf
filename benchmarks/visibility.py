"""Compare the extracted visible text with Chromium's:  python -m benchmarks.visibility [--show]

The reference is a screenshot: text is visible if making it transparent changes the pixels in its box.
Scripts are off, and every request is blocked, since real mail contains live links.
"""

import argparse
import random
import re
import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from io import BytesIO

import numpy as np
from PIL import Image
from playwright.sync_api import Page, sync_playwright

from benchmarks.streams import load_stream, load_takeout
from benchmarks.tables import print_table
from spamfilter import Mail
from spamfilter.mail.budget import WorkBudget
from spamfilter.mail.html.computed_style import MIN_CONTRAST
from spamfilter.mail.html.text_extraction import extract_visible_content
from spamfilter.mail.media_types import HTML
from spamfilter.mail.mime import parse_mime_tree
from spamfilter.tokens.normalization import normalize_words

CHROMIUM_FLAGS = (
    "--disable-gpu --disable-quic --disable-background-networking --disable-component-update --disable-sync"
)
BLOCK_DNS_FLAG = "--host-resolver-rules=MAP * ~NOTFOUND"
VIEWPORT = {"width": 1280, "height": 900}
REFRESH = re.compile("refresh", re.I)  # a meta refresh would navigate away
MAX_SCREENSHOT_HEIGHT = 12_000  # pixels; text below that counts as visible if it is laid out

# Returns the text and line boxes of each node. Boxes up to three pixels high are illegible, and omitted.
LIST_TEXT_NODES_SCRIPT = """() => {
  const walker = document.createTreeWalker(document.documentElement, NodeFilter.SHOW_TEXT), nodes = [];
  while (walker.nextNode()) {
    if (walker.currentNode.parentElement.closest("style, script")) continue;
    const range = new Range();
    range.selectNodeContents(walker.currentNode);
    const boxes = [...range.getClientRects()].filter(box => box.height > 3);
    const inControl = walker.currentNode.parentElement.closest("select, textarea")?.checkVisibility();
    nodes.push([walker.currentNode.data, boxes.map(b => [b.left, b.top, b.right, b.bottom]), !!inControl]);
  }
  return nodes;
}"""
HIDE_TEXT_SCRIPT = """selector => {
  const sheet = new CSSStyleSheet();
  sheet.replaceSync(`@layer hidden {${selector} {
    -webkit-text-fill-color: transparent !important; text-shadow: none !important}}`);
  document.adoptedStyleSheets = [sheet];
}"""

# Returns the horizontal gap in pixels between the two <u> elements, or null across lines.
MEASURE_GAP_SCRIPT = """() => {
  const [first, last] = [...document.querySelectorAll("u")].map(u => u.getBoundingClientRect());
  return Math.abs(last.top - first.top) < 8 ? last.left - first.right : null;
}"""
MAX_JOINED_PIXELS, MIN_SPLIT_PIXELS = 1, 3.5  # a gap in between is ambiguous, and not counted
SPACERS = "~ ~ ~ &nbsp; <i></i>~ \n<b>~</b> <br> <img~width=0> <wbr>".split(" ")
SPACER_DECLARATIONS = """font-size:0 font-size:1px font-size:0% font:0/0~a font-size:16px display:none
display:inline display:inline-block display:inline-flex display:contents display:block visibility:hidden
color:#fff float:left position:absolute position:fixed;left:-9999px width:0;overflow:hidden width:20px
padding:0~6px padding:6px~0 margin-left:6px word-spacing:-4px letter-spacing:-.25em white-space:pre""".split()

DECLARATIONS = """display:none display:block display:inline display:revert display:table-cell display:nonsense
display:contents display:flex visibility:hidden visibility:visible visibility:initial visibility:inherit
opacity:0 opacity:1 opacity:.5 font-size:0 font-size:1px font-size:14px font-size:1rem font-size:10%
font-size:calc(1em+9px) font-size:large font:0/0~a font:bold~12px~serif color:#fff color:#000 color:white
color:transparent color:var(--ink) color:rgb(250,250,250) color:inherit color:initial color:currentcolor
background:#000 background:#fff background:var(--paper) background:rgba(0,0,0,.12) background-color:navy
background:linear-gradient(red,blue) background:none height:0;overflow:hidden max-height:0;overflow:hidden
width:0;overflow:hidden min-height:99px height:auto overflow:visible padding:20px text-indent:-9999px
text-indent:0 position:absolute;left:-9999px position:static position:relative;top:-9999px margin-left:-9999px
margin:0 position:absolute;clip:rect(0,0,0,0) clip-path:inset(100%) transform:scale(0) zoom:9 all:unset
text-shadow:1px~1px~red font-family:'a;display:none;' /*display:none*/ d\\69splay:none""".split()
SELECTORS = """.a .b p div span td * #c div~.a .a>p p.b [class=a] [class]
:not(.a) p:first-child .a+p a:hover body :root p,:nonsense .A""".split()
AT_RULES = """@media~screen @media~print @media~(min-width:480px) @media~(max-width:480px) @layer~base
@media~(min-width:99999px) @supports~(top:0)""".split()
ELEMENTS = """div div p p span span b h1 li center a~href=x font~color=white font~size=3 table><tr><td
table~bgcolor=black><tr><td table td div~hidden""".split()


def generate_document(rng: random.Random) -> str:
    """Generate nested, partly unclosed elements around "marker", with styles that hide and reveal."""

    def choose_item(choices: list[str]) -> str:
        return rng.choice(choices).replace("~", " ")

    def generate_style() -> str:
        count = rng.randint(1, 2)
        return ";".join(choose_item(DECLARATIONS) + "!important" * (rng.random() < 0.1) for _ in range(count))

    def generate_rule() -> str:
        rule = f"{choose_item(SELECTORS)}{{{generate_style()}}}"
        return f"{choose_item(AT_RULES)}{{{rule}}}" if rng.random() < 0.25 else rule

    def generate_start_tag(element: str) -> str:
        attribute = rng.choice(["", " class=a", " class=b", " id=c"])
        return f'<{element}{attribute} style="{generate_style() if rng.random() < 0.6 else ""}">'

    elements = [choose_item(ELEMENTS) for _ in range(rng.randint(1, 4))]
    end_tags = [f"</{element.split()[0].partition('>')[0]}>" for element in elements if rng.random() < 0.3]
    end_tags.insert(rng.randint(0, len(end_tags)), "marker")
    css = ":root{--ink:#111;--paper:#222}" + "".join(generate_rule() for _ in range(rng.randint(0, 3)))
    doctype = rng.choice(["", "<!doctype html>"])
    return f"{doctype}<style>{css}</style>{''.join(map(generate_start_tag, elements))}{''.join(end_tags)}"


def generate_split_word(rng: random.Random) -> str:
    """Generate the two halves of "marker" around whitespace that may have no size."""
    html = rng.choice(SPACERS)
    for _ in range(rng.randint(1, 2)):
        html = f'<span style="{";".join(rng.sample(SPACER_DECLARATIONS, rng.randint(1, 2)))}">{html}</span>'
    return f"<!doctype html><u>mar</u>{html}<u>ker</u>".replace("~", " ")


def generate_pseudo_element(rng: random.Random) -> str:
    """Generate a document whose only text is "marker", as the `content` of a pseudo-element."""
    selector = rng.choice(["#m", "x-a#m", "* > #m"]) + rng.choice(["::before", ":after"])
    content = rng.choice(["'marker'", "'mar' 'ker'", r"'\6d arker'", "attr(title)", "'marker' bogus"])
    style = rng.choice(DECLARATIONS).replace("~", " ")
    element = f"<style>{selector}{{content:{content};{style}}}</style><x-a id=m title=marker></x-a>"
    return generate_document(rng).replace("marker", element)


@contextmanager
def open_chromium_page() -> Iterator[Page]:
    if not (executable := shutil.which("chromium")):
        sys.exit("This benchmark needs chromium on the PATH.")
    with sync_playwright() as playwright:
        flags = [*CHROMIUM_FLAGS.split(), BLOCK_DNS_FLAG]
        browser = playwright.chromium.launch(executable_path=executable, args=flags)
        context = browser.new_context(java_script_enabled=False, offline=True, viewport=VIEWPORT)
        context.route("**/*", lambda route: route.abort())
        yield context.new_page()
        browser.close()


def take_screenshot(page: Page) -> np.ndarray:
    clip = {"x": 0, "y": 0, "width": 2 * VIEWPORT["width"], "height": MAX_SCREENSHOT_HEIGHT}
    image = Image.open(BytesIO(page.screenshot(full_page=True, clip=clip)))
    return np.asarray(image.convert("RGB"), np.int16)


def find_changed_pixels(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    return np.abs(before - after).sum(axis=2) >= MIN_CONTRAST * 255


def extract_words(text: str) -> set[bytes]:
    return set(normalize_words(text).split())


def render_words(page: Page, html: str) -> tuple[set[bytes], set[bytes]]:
    """Return the words of `html` that Chromium displays, and those that it hides everywhere."""
    page.goto("about:blank")
    page.set_content(REFRESH.sub("", html))  # waits until the images have failed, which moves the text
    nodes = page.evaluate(LIST_TEXT_NODES_SCRIPT)
    changed_pixels = None
    if any(boxes for _, boxes, _ in nodes):
        before = take_screenshot(page)
        page.evaluate(HIDE_TEXT_SCRIPT, "*")
        changed_pixels = find_changed_pixels(before, take_screenshot(page))
    visible, hidden = set(), set()
    for text, boxes, is_in_control in nodes:
        pixel_boxes = [[max(round(edge), 0) for edge in box] for box in boxes]
        is_visible = is_in_control or any(
            bottom > MAX_SCREENSHOT_HEIGHT or changed_pixels[top:bottom, left:right].any()
            for left, top, right, bottom in pixel_boxes
        )
        (visible if is_visible else hidden).update(extract_words(text))
    return visible, hidden - visible


def is_word_joined(page: Page) -> bool | None:
    gap = page.evaluate(MEASURE_GAP_SCRIPT)
    return False if gap is None or gap >= MIN_SPLIT_PIXELS else gap <= MAX_JOINED_PIXELS or None


def is_pseudo_element_visible(page: Page) -> bool:
    before = take_screenshot(page)
    page.evaluate(HIDE_TEXT_SCRIPT, "#m::before, #m::after")
    return bool(find_changed_pixels(before, take_screenshot(page)).any())


def compare_marker(
    page: Page, documents: list[str], shows_marker: Callable[[Page], bool | None], show_differences: bool
) -> np.ndarray:
    """Count as `compare_documents` does, for the one word "marker", which `shows_marker` looks for."""
    counts = np.zeros(6, int)
    for html in documents:
        page.goto("about:blank")
        page.set_content(html)
        if (is_shown := shows_marker(page)) is None:
            continue
        is_read = "marker" in extract_visible_content(html, WorkBudget()).text
        is_dropped, is_kept = is_shown and not is_read, is_read and not is_shown
        counts += [is_shown, is_dropped, is_dropped, not is_shown, is_kept, is_kept]
        if show_differences and is_read != is_shown:
            print("dropped" if is_dropped else "kept", repr(html))
    return counts


def compare_documents(page: Page, documents: list[str], show_differences: bool) -> np.ndarray:
    counts = np.zeros(6, int)
    for html in documents:
        visible, hidden = render_words(page, html)
        text = extract_visible_content(html, WorkBudget(len(html))).text
        extracted, joined = extract_words(text), b"".join(normalize_words(text).split())
        # A word may span several of Chromium's nodes.
        dropped, kept = {word for word in visible - extracted if word not in joined}, hidden & extracted
        counts += [len(visible), len(dropped), bool(dropped), len(hidden), len(kept), bool(kept)]
        if show_differences and (dropped or kept):
            excerpt = html[:600] if len(html) < 900 else ""
            print("dropped" if dropped else "kept", sorted(dropped or kept)[:12], excerpt)
    return counts


def extract_html_parts(mails: list[Mail]) -> list[str]:
    parts = [part for mail in mails for part in parse_mime_tree(mail.raw).iter_leaves()]
    return [part.decode_text() for part in parts if part.media_type == HTML]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--generated", type=int, default=600, help="the number of documents to generate")
    parser.add_argument("--markers", type=int, default=200, help="the number of split or generated words")
    parser.add_argument("--real", type=int, default=60, help="the number of HTML parts from each corpus")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--show", action="store_true", help="list the differences")
    options = parser.parse_args()
    rng = random.Random(options.seed)
    datasets = {"generated": [generate_document(rng) for _ in range(options.generated)]}
    if options.real:
        corpora = {f"`{name}`": load_stream(name) for name in ("modern", "spamassassin")}
        for name, mails in {**corpora, "Takeout": load_takeout()}.items():
            parts = extract_html_parts(mails)
            datasets[name] = rng.sample(parts, min(options.real, len(parts)))
    with open_chromium_page() as page:
        rows = [
            [name, len(documents), *compare_documents(page, documents, options.show)]
            for name, documents in datasets.items()
        ]
        for name, generate, shows_marker in (
            ("split words", generate_split_word, is_word_joined),
            ("generated content", generate_pseudo_element, is_pseudo_element_visible),
        ):
            documents = [generate(rng) for _ in range(options.markers)]
            rows.append([name, len(documents), *compare_marker(page, documents, shows_marker, options.show)])
    visible_columns = ["words shown", "of them dropped", "in pages"]
    print_table(["pages", "number", *visible_columns, "words hidden", "of them read", "in pages"], rows)


if __name__ == "__main__":
    main()
