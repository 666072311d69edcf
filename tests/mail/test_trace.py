"""The trust boundary of the trace, at each kind of site."""

import random

import pytest

from spamfilter import Mail
from spamfilter.mail.headers import split_message
from spamfilter.mail.trace import find_trusted_trace
from spamfilter.store.format2_trace import cut_headers
from spamfilter.tokens.document import build_document
from spamfilter.tokens.feature_set import ALL_FEATURES
from spamfilter.tokens.normalization import normalize_words

CLIENT = "from out.example.net (out.example.net [203.0.113.9])"
BORDER = f"Received: {CLIENT}\n\tby mx.example.org (Postfix) with ESMTPS id 4A"
RESULTS = "Authentication-Results: mx.example.org; dkim=fail header.d=example.net"
# The headers that each site's own servers write.
SITES = {
    "no results": [BORDER],
    "results above": [RESULTS, RESULTS.replace("dkim", "dmarc"), BORDER],
    "results below": [BORDER, RESULTS],
    "private hops": [
        "Received: from mx.example.org by store.example.org with LMTP id 1",
        "Received: from localhost (localhost [127.0.0.1]) by mx.example.org (Postfix) with ESMTP id 2",
        "Received: from mx.lan (mx.lan [10.0.0.2]) by scanner.lan (Postfix) with ESMTP id 3",
        RESULTS,
        BORDER,
    ],
    "public hops": [
        "Received: from b.lan (b.example.org [198.51.100.3]) by c.example.org (Postfix) with ESMTP id 1",
        "Received: from mx.example.org ([198.51.100.2]) by b.example.org with esmtps (Exim 4.96) id 2",
        BORDER,
        RESULTS,
    ],
    "relay without reverse DNS": [
        "Received: from mx.example.org (unknown [198.51.100.2]) by b.example.org (Postfix) with ESMTP id 1",
        RESULTS,
        BORDER,
    ],
    "fetchmail": ["Received: from pop.example.org [198.51.100.2] by localhost with POP3 (fetchmail)", BORDER],
    "Gmail": [
        "Received: by 2002:a05:6400:a045:b0:2ba:4fd1:f273 with SMTP id d5csp2",
        f"Received: {CLIENT}\n        by mx.google.com with ESMTPS id 41be",
        "Received-SPF: pass (google.com: domain of a@example.net designates 203.0.113.9 as permitted sender)",
        "Authentication-Results: mx.google.com;\n       spf=pass smtp.mailfrom=a@example.net",
    ],
    "Microsoft": [
        "Received: from A.prod.outlook.com (::1) by B.prod.outlook.com with HTTPS",
        "Received: from C.prod.outlook.com (2603:10a6:20b:5d8::7) by A.prod.outlook.com (2603:10b6:10:2::9)",
        "Received: from D.prod.protection.outlook.com (2603:10a6:20b:5d8:cafe::a) by C.outlook.office365.com"
        " (2603:10a6:20b:5d8::7) with Microsoft SMTP Server",
        "Authentication-Results: spf=pass (sender IP is 203.0.113.9) smtp.mailfrom=example.net; dmarc=none",
        "Received-SPF: Pass (protection.outlook.com: domain of example.net designates 203.0.113.9)",
        "Received: from out.example.net (203.0.113.9) by D.mail.protection.outlook.com (10.167.16.1)",
    ],
    "private address as HELO": ["Received: from [10.0.0.1] (unknown [203.0.113.9]) by mx.example.org"],
    "keyword as HELO": ["Received: from by (unknown [203.0.113.9]) by mx.example.org with SMTP"],
    "site's name as HELO to Exim": [
        "Received: from [203.0.113.9] (helo=mx.example.org) by mx.example.org with esmtp (Exim 4.96)"
    ],
    "keywords in address": [f'{BORDER} (envelope-from <"a by b with lmtp"@example.net>)'],
    "public suffix": ["Received: from a.evil.co.uk (a.evil.co.uk [203.0.113.9]) by mx.example.co.uk"],
    "IPv6": ["Received: from a.example.net (a.example.net [IPv6:2001:db8::1]) by mx.example.org (Postfix)"],
}
ALL_HEADERS = sorted({header for headers in SITES.values() for header in headers})
CONTENT = ["From: a@example.net", "X-Mailer: Mutt", "Subject: hello"]


def build_raw(headers):
    return "\n".join([*headers, "", "text"]).encode()


def list_trusted(headers):
    return find_trusted_trace(split_message(build_raw(headers)).fields).fields


def build_text(headers):
    return build_document(Mail(build_raw(headers)), ALL_FEATURES).normalized_text


@pytest.mark.parametrize("site", SITES)
def test_own_trace_is_trusted_and_nothing_below_it(site):
    expected = split_message(build_raw(SITES[site])).fields
    rng = random.Random(0)
    for _ in range(50):
        forged = ["Received: by out.example.net", *rng.choices(ALL_HEADERS, k=6)]
        assert list_trusted([*SITES[site], *forged, *CONTENT]) == expected


@pytest.mark.parametrize("site", SITES)
def test_copy_of_trace_from_same_site_adds_no_token(site):
    assert build_text([*SITES[site], *SITES[site], *CONTENT]) == build_text([*SITES[site], *CONTENT])


@pytest.mark.parametrize("forged", ["other.example; dkim=pass", "spf=pass", "mx.example.org.evil.example; x"])
def test_results_of_another_server_are_ignored_where_site_writes_none(forged):
    assert list_trusted([BORDER, f"Authentication-Results: {forged}"]) == list_trusted([BORDER])


def test_forged_helo_name_adds_one_hop_at_most():
    assert len(list_trusted([SITES["relay without reverse DNS"][0]] * 5)) == 2


def test_trace_of_local_mail_ends_at_its_content():
    local_hop = "Received: by mx.example.org (Postfix, from userid 33) id 1"
    assert list_trusted([local_hop, *CONTENT, RESULTS, BORDER]) == list_trusted([local_hop])


def test_repeated_and_padded_headers_add_no_token():
    assert build_text([*CONTENT, "X-Mailer: agenda", "From: agenda@example.org"]) == build_text(CONTENT)
    assert b"agenda" not in build_text([*CONTENT, f"Organization: {'word ' * 20} agenda"])
    assert b"agenda" in build_text([*CONTENT, f"To: {'word ' * 20} agenda"])


@pytest.mark.parametrize("site", sorted(SITES.keys() - {"keywords in address"}))  # it needs the brackets
def test_migration_cuts_stored_text_like_raw_mail(site):
    headers = [*SITES[site], *SITES[site], *CONTENT, "X-Mailer: other", f"List-Id: {'word ' * 20}"]
    fields = [field for field in split_message(build_raw(headers)).fields if field[0] != b"subject"]
    lines = [b"%s\t%s" % (name, normalize_words(value.decode())) for name, value in fields]
    stored = b"\n".join([b"\ttext", b"\thello", b"subject\thello", *lines, b"link\t" + b"word " * 20])
    # Format 2 dropped the date of a Received header, and these have none.
    assert cut_headers(stored) == build_text(headers) + b"\nlink\t" + b"word " * 20
    assert cut_headers(b"\ttext\n\thello") == b"\ttext\n\thello"
