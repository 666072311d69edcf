"""Which senders are protected, however their headers are written, and which forgeries are not."""

import random

import pytest

from spamfilter import Mail
from spamfilter.contacts import find_allowlist_match, normalize_allowlist_entry
from spamfilter.errors import SettingError
from spamfilter.mail.addresses import parse_addresses, parse_stored_sender
from spamfilter.model.flags import ContactFlags, hash_text
from spamfilter.tokens.document import build_document
from spamfilter.tokens.feature_set import ALL_FEATURES

CONTACTS = {
    "j@x.example": ContactFlags.KNOWN,
    "known@lists.example.net": ContactFlags.KNOWN,
    "me@alumni.example": ContactFlags.OWN_ADDRESS,
    "junked@lists.example.net": ContactFlags.REVOKED,
}
IRREGULAR_SENDERS = [
    "j@x.example <j@x.example>",
    "Jo [Sales] <j@x.example>",
    "Doe, Jo <J@X.example>",
    "Jo @ Home <j@x.example>",
    "Sales: Jo; <j@x.example>",
    '"Jo <j@x.example>',
    'Jo "5" disk" <j@x.example>',
    "Jo :( <j@x.example>",
    "Jo <3 <j@x.example>",
    "Jo\\ <j@x.example>",
    "Jo <j@x.example",
    "Jo<j@x.example>,",
    "<<j@x.example>>",
    "Jo <\n j@x.example >",
    "Jo <mailto:j@x.example>",
    "Jo <@relay.example:j@x.example>",
    "'j@x.example'",
    '"j"@x.example',
    "j@x.example (Jo (Sales), <k@y.example>)",
    "=?utf-8?q?Jo_=3Ck=40y=2Eexample=3E_=22=28?= <j@x.example>",
    "Jö <j@x.example>",
]
IMPOSTORS = [
    "j@x.example <k@evil.example>",
    '"<j@x.example>" <k@evil.example>',
    "<j@x.example> <k@evil.example>",
    "<j@x.example> k@evil.example",
    "k@evil.example (j@x.example)",
    "j@x.example <>",
    "j@x.example, k@evil.example",
    "j@x.example\nFrom: k@evil.example",
    "j@x.example.evil.example",
    "j@x.example(a).evil.example",
    "j@x.example .evil.example",
    "j@xx.example",
    "j@evil.x.example",
    "j@x.example@evil.example",
    "k@evil.example@x.example",
    '"j@x.example"@evil.example',
    "<k@evil.example:j@x.example>",
    "j@\uff58.example",
    "(" + "a" * 19_987 + ")j@x.example.evil.example",
]
BORDER = "Received: from a.example.net (a.example.net [203.0.113.9]) by mx.example.org\n"
OWN, OTHER = "Authentication-Results: mx.example.org;", "Authentication-Results: a.example.net;"


def parse_headers(headers):
    return build_document(Mail(f"{headers}\nSubject: hello\n\ntext\n".encode()), ALL_FEATURES)


def is_protected(headers, allowlist=(), contacts=CONTACTS):
    flags = {hash_text(address): value for address, value in contacts.items()}
    return bool(find_allowlist_match(parse_headers(headers).correspondents, lambda _: flags, allowlist))


@pytest.mark.parametrize("sender", IRREGULAR_SENDERS)
def test_irregular_address_is_read_as_sender_recipient_and_stored_sender(sender):
    assert is_protected(f"From: {sender}")
    assert is_protected(f"From: {sender}", ["@x.example"], contacts={})
    assert parse_stored_sender(parse_headers(f"From: {sender}").sender) == ["j@x.example"]
    for separator in ",;":
        recipients = separator.join(["a@example.org", "odd entry", sender, " B <b@example.org>", ""])
        assert {"a@example.org", "j@x.example", "b@example.org"} <= set(parse_addresses(recipients.encode()))


@pytest.mark.parametrize("sender", IMPOSTORS, ids=lambda sender: sender[-40:])
def test_impostor_is_not_protected(sender):
    assert not is_protected(f"From: {sender}", ["j@x.example", "@x.example"])


def test_no_display_name_hides_or_replaces_an_address():
    rng = random.Random(0)
    pieces = [*'"()<>[],;:\\@. ', "k@y.example", "Jo"]
    for _ in range(2000):
        name = "".join(rng.choices(pieces, k=6))
        quoted = name.replace("\\", "\\\\").replace('"', '\\"')
        assert parse_addresses(f'"{quoted}" <j@x.example>'.encode()) == ["j@x.example"]
        assert "j@x.example" in parse_stored_sender(f"{name} <j@x.example>")


@pytest.mark.parametrize(
    ("trace", "expected"),
    [
        (f"{OWN} dmarc=fail\n{BORDER}", False),
        (f"{BORDER}{OWN} dkim=none\n{OWN} DMARC = fail (p=none)\n", False),
        (f"{OWN} dmarc=fail\n{BORDER}{OWN} dmarc=pass\n", False),
        (f"{OWN} spf=pass (; dmarc=pass); dmarc=fail\n{BORDER}", False),
        (f"Authentication-Results: spf=none;dmarc=fail action=none\n{BORDER}", False),
        (f"{OWN} dmarc=pass\n{BORDER}{OTHER} dmarc=fail\n", True),
        (f"{OWN} dmarc=pass\n{OTHER} dmarc=fail\n", True),
        (f"{BORDER}{OTHER} dmarc=fail\n", True),
        (f"{OWN} arc=pass (i=1; dmarc=fail (p=none)); dmarc=pass\n{BORDER}", True),
        (f'{OWN} dkim=pass reason="; dmarc=fail"\n{BORDER}', True),
    ],
)
def test_only_own_servers_dmarc_failure_ends_protection(trace, expected):
    assert is_protected(f"{trace}From: j@x.example") == expected
    assert is_protected(f"{trace}From: j@x.example", ["@x.example"], contacts={}) == expected


@pytest.mark.parametrize(
    ("result", "headers", "expected"),
    [
        ("dkim=pass header.d=example.net", "List-Post: <mailto:known@lists.example.net>", True),
        ("dkim=pass header.d=example.net", "To: allowed@lists.example.net", True),
        ("spf=pass smtp.mailfrom=SRS0=j@alumni.example", "To: me@alumni.example", True),
        ("dkim=pass header.d=example.net", "List-Post: <mailto:unknown@lists.example.net>", False),
        ("dkim=pass header.d=evil.example", "List-Post: <mailto:known@lists.example.net>", False),
        ("dkim=fail header.d=example.net", "List-Post: <mailto:known@lists.example.net>", False),
        ("spf=none", f"{OWN} dkim=pass header.d=alumni.example\nTo: me@alumni.example", False),
    ],
)
def test_known_relay_may_break_dmarc(result, headers, expected):
    headers = f"{OWN} {result}; dmarc=fail\n{BORDER}{headers}\nFrom: j@x.example"
    assert is_protected(headers, ["allowed@lists.example.net"]) == expected


@pytest.mark.parametrize("list_address", ["dev@lists.example.net", "junked@lists.example.net"])
@pytest.mark.parametrize(
    ("headers", "expected"),
    [
        ("From: Jo via Dev <{0}>\nReply-To: Jo <j@x.example>", True),
        ("From: Jo via Dev <{0}>\nReply-To: {0}\nCc: Jo <j@x.example>", True),
        ("From: 'Jo' via Dev <{0}>\nX-Original-From: Jo <j@x.example>", True),
        ("From: Jo <j=x.example@groups.example>", True),
        ("From: Jo <j=40x.example@dmarc.example.net>", True),
        ("From: K via Dev <{0}>\nReply-To: k@evil.example\nCc: j@x.example", False),
        ("From: Jo via Dev <k@evil.example>\nReply-To: j@x.example", False),
    ],
)
def test_author_is_protected_when_list_replaces_from(headers, list_address, expected):
    headers = f"{headers.format(list_address)}\nTo: {list_address}"
    assert is_protected(f"{headers}\nList-Id: <dev.example.net>") == expected
    assert not is_protected(headers)
    assert not is_protected(f"{headers}\nList-Id: <dev.example.net>", ["@x.example"], contacts={})


def test_allowlist_outranks_correction_but_not_own_address():
    assert is_protected("From: junked@lists.example.net", ["junked@lists.example.net"])
    assert not is_protected("From: me@alumni.example", ["@alumni.example"])


def test_allowlist_matches_international_domain_but_no_look_alike():
    allowlist = [normalize_allowlist_entry("@Bücher.example"), "@bank.example"]
    assert is_protected("From: a@bücher.example", allowlist)
    assert is_protected("From: a@xn--bcher-kva.example", allowlist)
    assert not is_protected("From: a@ban\u212a.example", allowlist)


@pytest.mark.parametrize(
    "text", ["", "@", "x.example", "j@", "*@x.example", "@*.example", "a@b@c", "a@b, c@d", "j k@x", "j@x..y"]
)
def test_invalid_allowlist_entry_is_rejected(text):
    with pytest.raises(SettingError, match="neither an address"):
        normalize_allowlist_entry(text)
