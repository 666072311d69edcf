import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness.corpora import read_stream
from spamfilter import Filter
from spamfilter.mail.budget import WorkBudget
from spamfilter.mail.html.cache import MAX_CACHE_CHARACTERS, SizeBoundedCache
from spamfilter.mail.html.css_lexer import simplify_css, simplify_with_tinycss2
from spamfilter.mail.html.css_properties import parse_declarations
from spamfilter.mail.html.text_extraction import extract_visible_content
from tests.mail.builders import HTML_HEADER, build_multipart, extract_words
from tests.support import build_mails


def extract_text(html):
    return " ".join(extract_visible_content(html, WorkBudget()).text.split())


@pytest.mark.parametrize(
    "html",
    [
        "fr<b>e</b>e",
        "fr<!-- x -->ee",
        "fr<unknown></unknown>ee",
        "&#102;r&#x65;e",
        f"&#{102:060}r&#x{0x65:060x};e",
        "fr<span style='font-size:0'> </span>ee",
        "fr<span style='display:none'>x</span>ee",
        "<b>fr</b><span style='font-size:0'><i></i> </span><b>ee</b>",
        "<p style='font-size:0'><b style='font-size:9pt'>fr</b> <b style='font-size:9pt'>ee</b>",
        "fr<span style='font-size:1px'><i></i>&nbsp;\n</span>ee",
        "fr<span style='display:inline-block'> </span>ee",
        "fr<span style='display:inline-block;width:0;overflow:hidden'>&nbsp;</span>ee",
        "fr<span style='position:absolute;padding:9px'> </span>ee",
        "fr<span style='float:left'>&nbsp;</span>ee",
        "fr<div style='position:absolute;left:-9999px'>x</div>ee",
        "fr<span style='letter-spacing:-4px'> </span>ee",
        "<p style='word-spacing:-.25em'>fr ee",
        "fr<span style='position:absolute'><br></span>ee",
        "fr<img width=0 height=0>ee",
        "<title>x</title><style>p{}</style><script>x</script>free",
    ],
)
def test_inline_markup_does_not_split_words(html):
    assert extract_text(html) == "free"


@pytest.mark.parametrize(
    "html",
    [
        "one<span style='color:#fff'> </span>two",
        "one<span style='visibility:hidden'> </span>two",
        "one<a style='display:inline-block;white-space:pre'> </a>two",
        "one<a style='display:inline-block'><img></a>two",
        "o<a style='margin:0 9px 0 0'>ne</a>two",
        "<p style='font-size:0'><a style='font:9pt a;padding:9px'>one</a> <a style='font:9pt a'>two</a>",
        "<a style='display:inline-block;width:50%'>one</a>two",
    ],
)
def test_gaps_separate_words(html):
    assert extract_text(html) == "one two"


@pytest.mark.parametrize(
    ("css", "expected"),
    [
        ('p::before{content:"one "}', "one two"),
        ("p:AFTER{content:' th' \"ree\"}", "two three"),
        (r"p::before{content:'\6f ne;} &amp; '}", "one;} &amp; two"),
        (r"\70::before{content:'One '}", "One two"),
        ("p::before{content:attr(data-word) ' ' / 'alt'}", "word two"),
        ("body::before{content:'one'} body > ::after{content:'!'}", "one two!"),
        ("p::before{content:'one';display:block}", "one two"),
        ("p::before{content:'x'} .a::before{content:'one '} p *{display:none}", "one two"),
        ("p{font-size:0} p::before{content:'one';font-size:9pt}", "one"),
        ("p{content:'x'} i::before, br::before{content:'x'}", "two"),
        ("p::before{content:'x'} p::before{content:none}", "two"),
        ("p::before{content:'x';color:#fff} p::after{content:'x';display:none}", "two"),
        ("p::before{content:'x' nonsense} p:hover::after{content:'x'}", "two"),
        ("p:not(p)::before{content:'x'} @media (max-width:330px){p::after{content:'x'}}", "two"),
    ],
)
def test_generated_content_is_read_where_it_is_displayed(css, expected):
    assert extract_text(f"<style>{css}</style><p class=a data-word=word>two<br hidden>") == expected


def test_svg_yields_only_displayed_text_and_links():
    svg = """<?xml version="1.0"?><!DOCTYPE svg PUBLIC "-//W3C//DTD SVG 1.1//EN" "svg11.dtd">
        <svg><title>x</title><desc>x</desc><metadata><text>x</text></metadata><g>x</g>
        <script><![CDATA[if (1 < 2) write("<p>x")]]></script><text display="none">x</text>
        <a xlink:href="shape"><rect/></a><a href="empty"/>
        <text>one<tspan x="0">t<tspan>wo</tspan></tspan></text>
        <foreignObject><p>three</p></foreignObject><a href="text"><text><![CDATA[four]]></text></a>x</svg>"""
    content = extract_visible_content(svg, WorkBudget())
    assert (content.text.split(), content.links) == (["one", "two", "three", "four"], ["shape", "text"])


def test_blocks_separate_words():
    assert extract_text("a<br>b<p>c</p>d<table><tr><td>e<td>f") == "a b c d e f"


@pytest.mark.parametrize(
    "hidden_html",
    [
        *(
            f"<div style='{style}'><b>x</b></div>"
            for style in (
                "DISPLAY : None !important; display: block",
                "display:/**/none",
                "visibility:hidden",
                "opacity:0.01",
                "font-size:0",
                "font-size:1px",
                "font:0/0 a",
                "font-size:.05em",
                "color:#FFF",
                "color:#fefefe",
                "color:white",
                "color:transparent",
                "color:rgba(0,0,0,0)",
                "color:hsl(0,0%,100%)",
                "color:#102030;background:rgb(16,32,48)",
                "color:red;background:red",
                "max-height:0;overflow:hidden",
                "position:absolute;left:-9999px",
                "text-indent:-99em",
                "height:0;overflow-y:hidden",
                "font-size:0.1mm",
                "font-size:0;font-size:bogus",
                "opacity:5%",
                "position:absolute;right:9999px",
                "clip-path:inset(100%)",
                "transform:scale(0,0)",
                "display:none;display:bogus",
                "color:#fff;color:x",
                "d\\isplay:\\6e one",
                "a:b;" * 2000 + "display:none;" + "a:b;" * 2000,
            )
        ),
        "<div hidden>x</div>",
        "<video>x</video>",
        "<style>i{background:url(/*.png)} p{display:none}</style><p>x</p>",
        "<style>@import 'a;b'; /* } */ [data-a]{display:none}</style><p data-a>x</p>",
        "<style>p{display:none} @media (max-width:1px){p{display:block}}</style><p>x</p>",
        "<style>p{display:none} p:hover, p::before{display:block}</style><p>x</p>",
        r"<style>.sm\:off{display:none}</style><p class=sm:off>x</p>",
        "<p><font color=white></p><p>x",
        "<div hidden><table><td></div>x</table></div>",
        "<b>" * 2000 + "<p hidden>x</p>",
        "<span bgcolor=black style=color:white>x</span>",
        "<style>@MEDIA screen,print{P{display:none}}</style><p>x</p>",
        "<style>div p{color:#fff}</style><div><b><p>x</p></b></div>",
        "<style>.b{display:block}.a{display:none}</style><p class='a b'>x</p>",
        "<style>p.a{display:none}.a{display:block}</style><p class=a>x</p>",
        "<font color=ffffff>x</font>",
        "<table bgcolor=black><td>x</table>",
        "<style>.a{display:none}</style><p class='b a'>x</p>",
        "<style>@media screen { p#a, i {color:#fff} }</style><p id=a>x</p>",
        "<style>div.a.b * *{display:none}</style><div class='b c a'><p><b>x</b></p></div>",
        "<style>div > .a{font-size:0}</style><div><p class=a>x</p></div>",
    ],
)
def test_hidden_text_is_excluded(hidden_html):
    assert extract_text(f"shown {hidden_html}") == "shown"


@pytest.mark.parametrize(
    "html",
    [
        "<td style='font-size:0'><div style='font-size:14px'>shown</div>",
        "<div style='font-size:0'><p class=t>shown</p></div><style>.t{font:700 1rem serif}</style>",
        "<div style='visibility:hidden'><p style='visibility:visible'>shown",
        "<div style='background:#036'><p style='color:#fff'>shown",
        "<div style='background:#fff url(a.png)'><p style='color:#fff'>shown",
        "<style media=print>p{display:none}</style><p>shown",
        "<style>div > p{display:none}</style><div><b><p>shown",
        "<style>p.a.b, i p{display:none}</style><p class=a>shown",
        "<style>table td{background:#000}</style><table><td style='color:#fff'>shown",
        "<section color=white>shown",
        "<div style='font-size:0'><font size=3>shown",
        "<div style='left:-999px'>shown",
        "<body bgcolor=navy text=white>shown",
        "<div style='color:#fff'><a href=x>shown</a>",
        "<style>@media (max-width:400px){.a{display:none}}</style><p class=a>shown",
        "<style>.a{display:none}</style><p class=a style='display:block'>shown",
        "<p style='display:none'>x<p>shown",
        "<div style='height:0;line-height:0;margin-top:-10px'>shown",
        "<style>a:::b{display:none}</style>shown",
    ],
)
def test_common_newsletter_layouts_are_visible(html):
    assert extract_text(html) == "shown"


@pytest.mark.parametrize(
    "html",
    [
        "<div style='background:var(--dark);color:#fff'>shown",
        "<div style='background:color-mix(in srgb,red,blue);color:#fff'>shown",
        "<p style='color:#fff;text-shadow:0 0 1px #000'>shown",
        "<p style='color:transparent;-webkit-text-fill-color:red'>shown",
        "<p style='font-size:1px;zoom:16'>shown",
        "<p style='font-size:calc(0px + 1rem)'>shown",
        "<p style='display:none;all:unset'>shown",
        "<p style='a:(;display:none;)'>shown",
        "<p style='a:{;display:none;}'>shown",
        "<p style='display:none !ie'>shown",
        "<span style='height:0;overflow:hidden'>shown",
        "<div style='height:0;padding-bottom:50%;overflow:hidden'>shown",
        "<div style='margin-left:-9999px'><p style='margin-left:9999px'>shown",
        "<div style='text-indent:-9999px'><br>shown",
        "<div style='text-indent:-9999px'><b><br></b>shown",
        "<div style='text-indent:-9999px'><p>x</p>shown",
        "<style>p{display:none} i + p{display:block}</style><i></i><p>shown",
        "<style>p{display:none} @supports (top:0){p{display:block}}</style><p>shown",
        "<style>p{display:none} @media (max-width:480px){p{display:block}}</style><p>shown",
        "<style>p, a:nonsense{display:none}</style><p>shown",
        "<style type=text/less>p{display:none}</style><p>shown",
        "<!doctype html><style>.a{display:none}</style><p class=A>shown",
        "<div style='font-size:0'><table><td>shown",
        "<div style='text-indent:-9999px'><table><td>shown",
    ],
)
def test_text_of_uncertain_visibility_is_included(html):
    assert extract_text(html) == "shown"


@pytest.mark.parametrize(
    "html",
    [
        "<p hidden><div>shown",
        "<li hidden><li>shown",
        "<a hidden><a>shown",
        "<table><td hidden><b hidden><td>shown",
        "<table hidden>shown<td>x</table>",
        "<td hidden>shown",
        "<b><span hidden><p>shown</b>",
        "<div hidden>" + "<span>" * 2000 + "</div>shown",
        "<svg hidden><p>shown",
        "<svg><style></svg>shown",
        "<a ='>shown<b c=''>",
        "<!-->shown",
        "<p><i style=display:inline-block></p>shown<b></b></i>",
        "<table bgcolor=navy><td><div style='color:#fff'><table><td>shown",
        "<form><table><td><form hidden>shown",
    ],
)
def test_elements_close_as_in_a_browser(html):
    assert extract_text(html) == "shown"


@pytest.mark.parametrize(
    "html",
    [
        "<bdo dir=rtl>ezi<b>rp</b> gib</bdo>",
        "<p style='direction:rtl;unicode-bidi:bidi-override'>ezirp gib",
        "&#x202e;ezirp\ngib",
    ],
)
def test_reversed_text_is_in_reading_order(html):
    assert extract_words(f"{HTML_HEADER}{html}") == ["big", "prize"]


def test_line_and_paragraph_breaks_match_rendering():
    html = "<div><p>One\n  line<br>two</p>\n</div><pre>three\nfour</pre>"
    assert extract_visible_content(html, WorkBudget()).text == "One line\ntwo\n\nthree\nfour"


CSS_FRAGMENTS = "display:none|color:red|;|;|;| |/*|*/|'|\"|url(|(|)|[|]|\n|\\|a:|!important".split("|")


@settings(max_examples=1000)
@given(st.lists(st.sampled_from(CSS_FRAGMENTS), max_size=12).map("".join))
def test_simplify_css_agrees_with_tinycss2(css):
    def get_hidden_flags(simplified_css):
        return [style.get("display") == "none" for style in parse_declarations(simplified_css, False)]

    assert get_hidden_flags(simplify_css(css, is_stylesheet=False)) == get_hidden_flags(
        simplify_with_tinycss2(css, is_stylesheet=False)
    )


def test_links_require_visible_content():
    html = "<a href=empty></a><a href=text>x</a><a href=image><img src=source></a><a href=hidden hidden>x</a>"
    assert extract_visible_content(f"{html}<a href=unclosed>", WorkBudget()).links == [
        "text",
        "image",
        "source",
    ]


@pytest.mark.parametrize(
    ("html", "expected"),
    [
        ("<form action=a><input type=password></form>", ["a"]),
        ("<table><form action=a><tr><td><button>Go</button>", ["a"]),
        ("<form action=a><form action=b><input><input type=submit formaction=c>", ["a", "c"]),
        ("<form action=a><input type=hidden></form><form action=b hidden><input>", []),
    ],
)
def test_form_action_is_a_link_if_a_control_is_displayed(html, expected):
    assert extract_visible_content(html, WorkBudget()).links == expected


def test_base_url_is_the_first_href():
    html = "<base target=_top><p hidden><base href='a?b&amp;c'></p><base href=d>"
    assert extract_visible_content(html, WorkBudget()).base_url == "a?b&c"


def test_step_count_is_independent_of_cache_state():
    html = "<style>div.first > p{color:#123}</style><div class=first><p style='margin:7px'>x"
    cold, warm = WorkBudget(), WorkBudget()
    assert extract_visible_content(html, cold) == extract_visible_content(html, warm)
    assert cold.remaining_steps == warm.remaining_steps < WorkBudget().remaining_steps


def test_hidden_padding_does_not_change_log_odds(corpora, tmp_path):
    with Filter(tmp_path / "model") as spamfilter:
        spamfilter.learn_all(build_mails(read_stream(corpora / "modern")))
        ham_words = " ".join(word.token for word in spamfilter.top_words(500) if word.ratio < 1)

        def compute_log_odds(plain_text, extra_html):
            html_part = f"{HTML_HEADER}<p>Claim your prize</p>{extra_html}"
            return spamfilter.classify(build_multipart("alternative", f"\n{plain_text}", html_part)).log_odds

        assert (
            compute_log_odds(ham_words, "")
            == compute_log_odds("", f"<p style='display:none'>{ham_words}")
            == compute_log_odds("", "")
        )
        assert compute_log_odds("", f"<p>{ham_words}") < compute_log_odds("", "")


def test_cache_size_is_bounded():
    cache = SizeBoundedCache(str.upper, len)
    for index in range(100):
        key = f"{index}" + "a" * (MAX_CACHE_CHARACTERS // 10)
        assert cache[key] == key.upper()
        assert sum(map(len, cache)) <= MAX_CACHE_CHARACTERS


@pytest.mark.parametrize(
    ("html", "expected"),
    [
        ("<span class=a>x<b>y</b></span>", ""),
        ("<span class=a>x<div>shown</div></span>", "shown"),
        ("<span class=a><b><p>shown</p></b></span>", "shown"),
        ("<span class=a><table><td>shown</table></span>", "shown"),
        ("<span class=a><b style='float:left'>shown</b></span>", "shown"),
        ("<span class=a>x<div></div>shown</span>", "shown"),
        ("<span class=a><b>x<br></b>shown</span>", "shown"),
        ("<span class=a style='display:inline-block'><div>x</div></span>", ""),
        ("<span class=a style='float:left'><div>x</div></span>", ""),
        ("<span style='position:relative;left:-9999px'><div>x</div></span>", ""),
        ("<div class=a><span>x<div>y</div></span></div>", ""),
    ],
)
def test_inline_margin_shifts_only_first_line(html, expected):
    assert extract_text("<style>.a{margin-left:-9999px}</style>" + html) == expected
