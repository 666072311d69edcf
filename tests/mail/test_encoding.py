"""Text without a usable charset declaration.

chardet's result for one short text may change with any release. So the code around it is tested with a stub,
and chardet itself only on a majority of the samples.
"""

import codecs
import subprocess
import sys

import chardet
import pytest

from spamfilter.mail.encoding import decode_header, decode_text
from spamfilter.mail.message import parse_message

LEGACY_SAMPLES = [
    ("Le déjeuner est prévu à midi, près de la fenêtre", "cp1252"),
    ("Proszę o potwierdzenie zamówienia, które złożyłem wczoraj", "iso8859-2"),
    ("İyi günler, siparişiniz yarın kargoya verilecek", "cp1254"),
    ("Здравствуйте, ваш заказ уже отправлен", "cp1251"),
    ("Здравствуйте, ваш заказ уже отправлен", "koi8-r"),
    ("您好，您的订单已经发出，请注意查收", "gb18030"),
    ("ご注文の商品を本日発送しました。", "cp932"),
    ("ご注文ありがとうございます", "iso2022_jp"),
]


def stub_detector(monkeypatch, text, codec):
    """Make chardet detect `codec`, provided that it is a candidate and that the sample contains `text`."""

    def detect_codec(sample, include_encodings, **_):
        assert text.encode(codec) in sample
        assert codecs.lookup(codec) in map(codecs.lookup, include_encodings)
        return {"encoding": codec}

    monkeypatch.setattr(chardet, "detect", detect_codec)


@pytest.mark.parametrize(("text", "codec"), LEGACY_SAMPLES, ids=lambda value: value[:12])
@pytest.mark.parametrize("prefix", ["", "ASCII " * 1000], ids=["alone", "after long ASCII"])
def test_detected_codec_is_used(monkeypatch, prefix, text, codec):
    stub_detector(monkeypatch, text, codec)
    assert decode_text((prefix + text).encode(codec)) == prefix + text


def test_chardet_detects_most_legacy_charsets():
    failures = [codec for text, codec in LEGACY_SAMPLES if decode_text(text.encode(codec)) != text]
    assert len(failures) < len(LEGACY_SAMPLES) / 2


def test_failed_detection_falls_back_to_cp1252(monkeypatch):
    monkeypatch.setattr(chardet, "detect", lambda *_, **__: {"encoding": None})
    assert decode_text("déjà vu à 5 €".encode("cp1252")) == "déjà vu à 5 €"


@pytest.mark.parametrize(
    ("text", "codec"),
    [
        ("Win a £1000 cash prize or a prize worth £5000", "cp1252"),
        ("é", "utf-8"),
        ("x" + "€" * 1000, "utf-8"),
    ],
    ids=lambda value: value[:12],
)
def test_common_cases_need_no_detection(monkeypatch, text, codec):
    monkeypatch.delattr(chardet, "detect")
    assert decode_text(text.encode(codec)) == text


@pytest.mark.parametrize("declared_charset", ["", "us-ascii", "nonsense", "zlib", "punycode"])
@pytest.mark.parametrize(
    ("text", "codec"),
    [("Grüße aus Köln", "utf-8"), ("免费发票优惠代开", "gb18030"), ("こんにちは", "iso2022_jp")],
)
def test_unusable_charset_falls_back_to_detection(monkeypatch, text, codec, declared_charset):
    stub_detector(monkeypatch, text, codec)
    raw = f"Content-Type: text/plain; charset={declared_charset}\n\n{text}".encode(codec)
    assert parse_message(raw).text == text


def test_plain_text_message_imports_no_slow_library():
    program = """
import sys
from spamfilter.mail.message import parse_message
parse_message("déjà vu à Zürich".encode()), parse_message("£5".encode("cp1252"))
print(*sys.modules.keys() & {"chardet", "compressed_rtf", "icalendar", "tinycss2"})
"""
    assert subprocess.check_output([sys.executable, "-c", program]).split() == []


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (b"=?utf-8?Q?Wer?_Gr=C3=BCn??=", "Wer? Grün?"),
        (b"=?utf-8?Q?Wer?=20Gr=C3=BCn???= =?utf-8?Q?=41?=", "Wer? Grün??A"),
        (b"=?utf-8?Q?a?=20=?utf-8?Q?=41?=", "a20A"),
        (b"=?utf-8?Q?a =?utf-8?Q?b?=", "=?utf-8?Q?a b"),
    ],
)
def test_bare_question_mark_stays_in_encoded_word(value, expected):
    assert decode_header(value) == expected


@pytest.mark.parametrize("actual_codec", ["utf-8", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("declared_codec", ["", "utf-8", "cp1252", "utf-16-le", "gb18030"])
def test_byte_order_mark_overrides_declared_charset(actual_codec, declared_codec):
    assert decode_text("\ufeffGrüße".encode(actual_codec), declared_codec) == "Grüße"
