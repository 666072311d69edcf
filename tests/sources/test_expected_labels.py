"""Trains on each fixture in expected.tsv, which is model-labelled, and checks which class has which word."""

import csv
import shutil
from pathlib import Path

import pytest

from spamfilter import Filter
from spamfilter.errors import SourceError
from spamfilter.sources import read
from spamfilter.tokens.document import build_documents
from spamfilter.tokens.feature_set import PLAIN_WORDS

FIXTURES = Path(__file__).with_name("fixtures")
_, *CASES = csv.reader((FIXTURES / "expected.tsv").read_text().splitlines(), delimiter="\t")


def read_labeled_words(mails):
    documents = build_documents(mails, PLAIN_WORDS)
    return {
        f"{document.label}:{word.decode()}"
        for document in documents
        for word in document.normalized_text.split()
    }


@pytest.mark.parametrize(("arguments", "expected", "unexpected"), CASES, ids=[case[0] for case in CASES])
def test_words_get_expected_labels(tmp_path, arguments, expected, unexpected):
    label, _, name = arguments.removeprefix("--").rpartition(" ")
    sources = [FIXTURES / name]
    if sources[0].is_dir():
        sources += [shutil.make_archive(tmp_path / name, kind, sources[0]) for kind in ("zip", "gztar")]
    for source in sources:
        words = read_labeled_words(read(source, label or None, corpus=not label))
        assert expected in words
        assert unexpected not in words


def test_olm_is_rejected_by_name(tmp_path):
    for label in (None, "ham"):
        with pytest.raises(SourceError, match=r"Outlook for Mac archive \(\.olm\); export"):
            list(read(FIXTURES / "outlook.olm", label, corpus=True))
    shutil.unpack_archive(FIXTURES / "outlook.olm", tmp_path, "zip")
    assert {"(.olm)" in mail.refusal for mail in read(tmp_path, corpus=True)} == {True}


@pytest.mark.parametrize("name", ["table-html-body.csv", "table-one-line-subject.csv"])
def test_restored_message_keeps_its_id(tmp_path, name):
    with Filter(tmp_path / "model", method="textbook") as spam_filter:
        spam_filter.learn_all(FIXTURES / name)
        assert all(spam_filter.forget(mail.raw) for mail in read(FIXTURES / name))
