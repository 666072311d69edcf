from base64 import urlsafe_b64encode
from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from spamfilter.mail.budget import WorkBudget
from spamfilter.mail.links import abbreviate_link, resolve_links
from spamfilter.mail.message import TOO_COMPLEX_WARNING, parse_message
from spamfilter.tokens.feature_set import ALL_FEATURES
from tests.mail.builders import HTML_HEADER, build_multipart

TARGET = "https://shop.example/claim?id=7&x=a-b_c"
WRAPPERS = [
    "https://eur01.safelinks.protection.outlook.com/?url={percent}&data=05%7C02&reserved=0",
    "https://GCC02.SafeLinks.protection.outlook.com.:443/ap/w-59584e83/?url={percent}",
    "https://statics.teams.cdn.office.net/evergreen-assets/safelinks/1/atp-safelinks.html?url={percent}",
    "https://urldefense.proofpoint.com/v1/url?u={percent}&k=abc",
    "https://urldefense.us/v2/url?u={proofpoint}&d=DwM",
    "https://linkprotect.cudasvc.com/url?a={percent}&c=E,1,abc&typo=1",
    "https://secure-web.cisco.com/1aB-c_d/{percent}",
    "https://eu-central-1.protection.sophos.com?d=decoy.example&u={base64}&i=NWE",
    "https://ddec1-0-en-ctp.trendmicro.com:443/wis/clicktime/v1/query?url={percent}&umid=1",
    "https://clicktime.symantec.com/3Abc?u={percent}",
    "https://protect2.fireeye.com/v1/url?k=1&u={percent}",
    "https://linkscan.io/scan/ux/{base64}/ABC",
    "https://www.google.com/url?sa=D&decoy=https://decoy.example/&q={percent}",
    "http://images.google.co.uk/url?%75rl={percent}",
    "https://www.bing.com/ck/a?!&&p=1&u=a1{base64}&ntb=1",
    "https://r.search.yahoo.com/_ylt=A;_ylu=B/RV=2/RU={percent}/RK=2/RS=x-",
    "https://l.facebook.com/l.php?u={percent}&h=AT0",
    "https://www.youtube.com/redirect?q={percent}",
    "https://abc.r.us-east-1.awstrack.me/L0/{percent}/1/0100/abc=",
]


def resolve_link(link, base_url=""):
    return resolve_links([link], base_url, WorkBudget())


def wrap_link(wrapper, target):
    percent = quote(target, safe="")
    proofpoint = percent.replace("-", "%2D").replace("_", "%5F").replace("%2F", "_").replace("%", "-")
    base64 = urlsafe_b64encode(target.encode()).decode().rstrip("=")
    return wrapper.format(percent=percent, proofpoint=proofpoint, base64=base64)


def list_link_words(link):
    message = parse_message(f'{HTML_HEADER}<a href="{link}">Open</a>'.encode())
    return ALL_FEATURES.build_normalized_text(message, "").decode().partition("link\t")[2].split()


@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_wrapper_is_removed(wrapper):
    assert resolve_link(wrap_link(wrapper, TARGET)) == [TARGET]


@given(st.lists(st.sampled_from(WRAPPERS), max_size=8))
def test_nested_wrappers_are_removed(wrappers):
    link = TARGET
    for wrapper in wrappers:
        link = wrap_link(wrapper, link)
    assert resolve_link(link) == [TARGET]


@pytest.mark.parametrize(
    ("link", "expected"),
    [
        ("https://urldefense.com/v3/__https://a.example/x?y=1*z__;Iw!!A!b$", "https://a.example/x?y=1#z"),
        ("https://urldefense.com/v3/__https://a.example/x**Ay__;Kys!!A!b$", "https://a.example/x++y"),
        ("https://urldefense.com/v3/__https:/a.example/__;!!A!b$", "https://a.example/"),
        ("https://protect.checkpoint.com/v2/r01/___https://a.example/x___.YzJ1", "https://a.example/x"),
        ("https://www.google.de/amp/s/a.example/x", "https://a.example/x"),
        ("https://decoy-example.cdn.ampproject.org/c/a.example/x", "http://a.example/x"),
        ("https://www.google.com/url?q=a.example/x", "http://a.example/x"),
        ("https://www.google.com/url?q=https://www.google.com/url?q=//a.example", "https://a.example/"),
    ],
)
def test_other_encodings_of_target_are_decoded(link, expected):
    assert resolve_link(link) == [expected]


@pytest.mark.parametrize(
    ("link", "base_url", "expected"),
    [
        ("https://bank.example%20:x@y@%61.EXAMPLE/", "", "https://a.example/"),
        ("https://a.example\\@bank.example/", "", "https://a.example/@bank.example/"),
        (" ht\ntps:a.exa\tmple/x/../y", "", "https://a.example/y"),
        ("https://ａ。exam\u00adple", "", "https://a.example/"),
        ("https://pаypal.example", "", "https://xn--pypal-4ve.example/"),
        ("http://0xC0.0.513/", "", "http://192.0.2.1/"),
        ("//u@a.example/x", "", "https://a.example/x"),
        ("../x", "https://u@a.example/b/c/", "https://a.example/b/x"),
        ("https://a.example/", "https://bank.example/", "https://a.example/"),
        ("url?q=https://a.example/", "https://google.com", "https://a.example/"),
        ("mailto:ann@a.example", "", "mailto:ann@a.example"),
        ("claim", "not a URL", "claim"),
        ("http://[", "", "http://["),
    ],
)
def test_link_is_resolved_as_in_browser(link, base_url, expected):
    assert resolve_link(link, base_url) == [expected]


@pytest.mark.parametrize(
    "wrapper",
    [
        "https://evil.example/?url={percent}",
        "https://evil.example/url?q={percent}",
        "https://evil.example/L0/{percent}",
        "https://evil.example/v3/__https://bank.example__;!!A",
        "https://evil.example/#https://bank.example",
        "https://eur01.safelinks.protection.outlook.com.evil.example/?url={percent}",
        "https://eur01.safelinks.protection.outlook.com@evil.example/?url={percent}",
        "https://evil.example\\@www.google.com/url?q={percent}",
        "https://google.evil.example/url?q={percent}",
        "https://evil-google.com/url?q={percent}",
        "https://sites.google.com/view/evil?q={percent}",
        "https://sites.google.com/url/../view/evil?q={percent}",
    ],
)
def test_forged_wrapper_gives_no_token_of_its_target(wrapper):
    words = list_link_words(wrap_link(wrapper, "https://bank.example/"))
    assert "evil" in words
    assert "bank" not in words


def test_repeated_parameter_cannot_hide_target():
    links = resolve_link("https://google.com/url?q=https://a.example&url=https://b.example")
    assert links == ["https://a.example/", "https://b.example/"]


def test_unverified_target_does_not_replace_wrapper():
    link = "https://protect-eu.mimecast.com/s/abc?domain=a.example"
    assert resolve_link(link) == [link, "http://a.example/"]


def test_long_subdomain_cannot_hide_domain():
    link = f"https://{'bank.' * 40}evil.example"
    assert abbreviate_link(f"{link}/path") == link
    assert abbreviate_link(resolve_link(link)[0]) == link


@pytest.mark.parametrize("build_message", [str, lambda part: build_multipart("mixed", part)])
def test_wrapped_link_in_plain_text_is_replaced(build_message):
    text = "See <{}>, or https://www.google.com."
    raw = build_message("Content-Type: text/plain\n\n" + text.format(wrap_link(WRAPPERS[0], TARGET)))
    message = parse_message(raw.encode())
    assert (message.text, message.links) == (text.format(TARGET), [TARGET])


def test_nesting_past_budget_is_reported():
    message = parse_message(b"https://google.com/url?q=" * 5000 + TARGET.encode())
    assert message.warning == TOO_COMPLEX_WARNING


@given(st.sampled_from([*WRAPPERS, "https://urldefense.com/v3/__{percent}"]), st.text("*_;!%/:@.a1é\ud800"))
def test_malformed_target_gives_link(wrapper, text):
    assert resolve_link(wrapper.format(percent=text, proofpoint=text, base64=text))
