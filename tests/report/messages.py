"""Messages for the tests of explanations, in the vocabulary of `generate_messages`."""

from hypothesis import strategies as st

HTML_MESSAGE = b"""\
Received: from relay.bulk.example ([203.0.113.9]) by mx.example.org; Mon, 5 Jan 2026 10:00:00 +0000
From: "help@bank.example" <spam1@example.org>
To: you@home.example
Subject: Urgent lottery bonus
Content-Type: text/html

<p>Dear Mr. Smith, you are the WINNER of a cash prize! Thanks for the notes on the meeting agenda.</p>
<p>Click for <a href="https://www.pills.example/buy">our cheap pills offer</a>, today only.</p>
"""

INJECTION_MESSAGE = (
    b"From: <script>alert(1)</script> =?utf-8?q?=1B]0;title=07=E2=80=AE=C2=9B?=\n"
    b"Subject: \x1b[2J cash\r</title><img src=https://evil.example/a>\n\n"
    b"cash \x1b[31m <a href='https://evil.example'>prize</a> =cmd() @sum -1 +1"
)

LONG_WORD_MESSAGE = (
    f"Received: from {'h' * 60}.{'i' * 60}.example\nFrom: {'a' * 60}@{'b' * 90}.example\n"
    f"Subject: {'件' * 300}\n\n"
    f"{'cash' * 11} {'_' * 500} {'賞金' * 200} https://{'x' * 400}.example/prize"
)

_FRAGMENTS = [
    "cash",
    "Prize",
    "lunch",
    "İstanbul",
    "ﬁve",
    "cafe\u0301",
    "賞金",
    "😀",
    "$5,000",
    "Mr.",
    "x" * 60,
]
_FRAGMENTS += [" ", " ", ". ", "!", "。", "\n", "\n\n", "\n> ", "\u200b", "\xa0", "\x02", "\x1b[2J", "*", "“"]
MESSAGE_TEXTS = st.builds(
    "Subject: {}\n\n{}".format,
    st.lists(st.sampled_from([fragment for fragment in _FRAGMENTS if "\n" not in fragment])).map("".join),
    st.tuples(
        st.lists(st.sampled_from(_FRAGMENTS) | st.text(max_size=5)).map(" ".join), st.integers(1, 9)
    ).map(lambda text_and_count: text_and_count[0] * text_and_count[1]),
)
