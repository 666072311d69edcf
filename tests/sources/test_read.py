import bz2
import gzip
import lzma
import subprocess
import sys
from collections import Counter
from compression import zstd

import pytest
from hypothesis import given
from hypothesis import strategies as st

from spamfilter.errors import SourceError
from spamfilter.mail.raw import MAX_MESSAGE_BYTES, TOO_LARGE_ERROR
from spamfilter.sources import ReadStatistics, archives, read
from tests.sources.builders import (
    CONTAINERS,
    build_mbox,
    build_message,
    pack_directory,
    read_labels,
    set_stdin,
    write_files,
)

MAILDIR = {
    "cur/1:2,S": build_message("inbox"),
    "cur/2:2,ST": build_message("flagged"),
    "dovecot-uidlist": b"3 V1 N2\n",
    ".Work/cur/3:2,RS": build_message("work"),
    ".Work/tmp/4": build_message("unfinished"),
    ".Junk/cur/5:2,": build_message("junk"),
    ".Trash.Ham/cur/6": build_message("trash"),
    ".INBOX.Drafts/cur/7": build_message("draft"),
}


@pytest.mark.parametrize("container", CONTAINERS)
def test_maildir_skips_messages_that_contradict_label(tmp_path, container):
    source, statistics = pack_directory(write_files(tmp_path / "mail", MAILDIR), container), ReadStatistics()
    assert read_labels(source, "ham", statistics=statistics) == {"inbox": "ham", "work": "ham"}
    assert {reason for _, reason in statistics.skipped} == {"not mail", "stored as spam", "deleted", "drafts"}
    assert (statistics.accepted.total(), statistics.is_ordered) == (2, False)
    assert read_labels(source, "spam") == {"junk": "spam"}
    assert read_labels(source, corpus=True) == {"inbox": "ham", "work": "ham", "junk": "spam"}
    assert read_labels(source) == dict.fromkeys(["inbox", "flagged", "work", "junk", "trash", "draft"])
    assert read_labels(f"{source}{'/' if container == 'directory' else '#'}.Junk", "ham") == {"junk": "ham"}


@pytest.mark.parametrize("container", CONTAINERS)
def test_all_file_types_are_found_and_names_round_trip(tmp_path, container):
    files = {
        "box#1.mbox": build_mbox(build_message("a"), build_message("b")),
        "old.mbox.xz": lzma.compress(build_mbox(build_message("c"))),
        "mh/10": build_message("d"),
        "apple/1.emlx": b"%d   \n%s<plist/>" % (len(build_message("e")), build_message("e")),
        "lone": build_mbox(build_message("f")),
        "text.txt": b"just g",
        "license offer.eml": build_message("h"),
        **dict.fromkeys(
            ["mh/.mh_sequences", "mh/,3", "README.txt", "__MACOSX/a.eml"], build_message("ignored")
        ),
        **{"photo.png": b"\x89PNG\0", "empty.eml": b"", "list.csv": b"text\nrow"},
    }
    source = pack_directory(write_files(tmp_path / "mail", files), container)
    assert sorted(read_labels(source)) == list("abcdefgh")
    for mail in read(source):
        assert list(read(mail.source)) == [mail]


def test_numeric_filenames_are_sorted_and_symlink_loops_terminate(tmp_path):
    write_files(tmp_path, {name: build_message(name) for name in ["10", "9", "100"]})
    (tmp_path / "loop").symlink_to(tmp_path)
    assert [mail.raw for mail in read(tmp_path)] == [
        build_message("9"),
        build_message("10"),
        build_message("100"),
    ]


def test_takeout_labels_and_thunderbird_deletion_flag(tmp_path):
    headers = {
        "inbox": "X-Gmail-Labels: Inbox,Spam reports\n",
        "spam": "X-Gmail-Labels: Unread,\n Spam\n",
        "draft": "X-Gmail-Labels: =?UTF-8?Q?Entw=C3=BCrfe?=\n",
        "moved": "X-Mozilla-Status: 0009\n",
    }
    files = {"all.mbox": build_mbox(*map(build_message, headers, headers.values(), strict=True))}
    write_files(tmp_path, files | {"Spam.mbox": build_mbox(build_message("spam", headers["spam"]))})
    assert read_labels(tmp_path / "all.mbox", corpus=True) == {"inbox": "ham", "spam": "spam"}
    assert read_labels(tmp_path / "all.mbox", "ham") == {"inbox": "ham"}
    assert (
        read_labels(tmp_path / "all.mbox#2", "ham")
        == read_labels(tmp_path / "Spam.mbox", "ham")
        == {"spam": "ham"}
    )


def test_directory_names_label_corpus(tmp_path):
    names = {"HAM": "ham", "easy_ham_2": "ham", "not-spam": "ham", "Junk E-mail": "spam", "spam_2": "spam"}
    files = {f"{name}/1.eml": build_message(index) for index, name in enumerate([*names, "Ham Radio"])}
    source = write_files(tmp_path / "spam-project", files | {"Spam": build_mbox(build_message("box"))})
    assert read_labels(source, corpus=True) == {
        str(index): label for index, label in enumerate(names.values())
    } | {"box": "spam"}
    assert read_labels(source / "spam_2", corpus=True) == {"4": "spam"}


@pytest.mark.parametrize("name", ["", "cur/1", "Inbox", "note.txt"])
def test_unlabeled_corpus_fails_eagerly_with_hint(tmp_path, name):
    files = {"cur/1": build_message("a"), "note.txt": b"hello there\n"}
    write_files(
        tmp_path / "mail",
        files | ({"Inbox": build_mbox(build_message("b"), build_message("c"))} if name else {}),
    )
    with pytest.raises(SourceError, match="--ham or --spam"):
        read(tmp_path / "mail" / name, corpus=True)


def test_index_provides_labels_and_order(tmp_path):
    index = b"\xef\xbb\xbfSpam ../data/2\r\n\r\nham ../data/gone\r\nham ../data/1\r\n"
    write_files(tmp_path, {"full/index": index, "data/1": build_message("a"), "data/2": build_message("b")})
    statistics = ReadStatistics()
    mails = read(tmp_path / "full", corpus=True, statistics=statistics)
    assert statistics.is_ordered
    assert [(mail.raw, mail.label, bool(mail.refusal)) for mail in mails] == [
        (build_message("b"), "spam", False),
        (b"", "ham", True),
        (build_message("a"), "ham", False),
    ]
    assert read_labels(tmp_path / "full/index", "spam") == {"b": "spam"}
    (tmp_path / "full/index").write_bytes(index + b"eggs 3\n")
    with pytest.raises(SourceError, match="line 5"):
        read(tmp_path / "full")


@pytest.mark.parametrize("name", ["gone", "gone#1", "box#3", "box#x"])
def test_missing_source_fails_eagerly(tmp_path, name):
    write_files(tmp_path, {"box": build_mbox(build_message("a"), build_message("b"))})
    with pytest.raises(SourceError, match=r"no such file|no message #"):
        read(tmp_path / name)


@pytest.mark.parametrize("compress", [bytes, gzip.compress, bz2.compress, lzma.compress, zstd.compress])
def test_standard_input(monkeypatch, compress):
    set_stdin(monkeypatch, compress(build_mbox(build_message("a"), build_message("b"))))
    assert [mail.source for mail in read("-")] == ["-#1", "-#2"]
    for text in [b"From Russia with love\nYear: 1963\n", b"spam, spam and eggs\n", b""]:
        set_stdin(monkeypatch, compress(text))
        assert [(mail.raw, mail.source) for mail in read("-")] == [(text, "-")]


def test_oversized_or_corrupt_file_does_not_abort_directory(tmp_path):
    write_files(
        tmp_path,
        {
            "1.eml": build_message("a"),
            "2.gz": gzip.compress(build_message("b"))[:-9],
            "3.eml": build_message("c"),
        },
    )
    with (tmp_path / "1.eml").open("ab") as file:
        file.truncate(MAX_MESSAGE_BYTES + 1)
    oversized, corrupt, valid = read(tmp_path)
    assert (oversized.raw, oversized.refusal, valid.raw) == (b"", TOO_LARGE_ERROR, build_message("c"))
    assert "truncated" in corrupt.refusal


def test_expansion_and_nesting_limits(monkeypatch):
    monkeypatch.setattr(archives, "BASE_EXPANSION_BYTES", 2**20)
    set_stdin(monkeypatch, gzip.compress(b"a" * 2**22))
    with pytest.raises(SourceError, match="100 times its size"):
        list(read("-"))
    data = build_message("a")
    for _ in range(archives.MAX_NESTING_DEPTH + 1):
        data = gzip.compress(data)
    set_stdin(monkeypatch, data)
    with pytest.raises(SourceError, match="more than 5 layers"):
        list(read("-"))


@pytest.mark.parametrize("container", ["zip", "tar", "gztar", "bztar", "xztar"])
def test_truncated_archive_yields_all_messages_or_raises(tmp_path, container):
    files = {f"{index}.eml": build_message(index) for index in range(3)}
    path = tmp_path / pack_directory(write_files(tmp_path / "mail", files), container)
    data = path.read_bytes()

    @given(st.integers(263 if container == "tar" else 8, len(data)))
    def check_property(end):
        path.write_bytes(data[:end])
        try:
            assert sorted(read_labels(path)) == ["0", "1", "2"]
        except SourceError as error:
            assert "truncated" in str(error)

    check_property()


def test_plain_message_avoids_slow_imports(tmp_path):
    script = "import sys; from spamfilter.sources import read; list(read('-')); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], input="Subject: a\n\nb", text=True)
    assert not {
        "pyarrow",
        "numpy",
        "tarfile",
        "gzip",
        "compression.zstd",
        "imapclient",
        "urllib.request",
    }.intersection(modules.split())


@pytest.mark.parametrize(
    ("name", "ham_count", "spam_count"),
    [
        ("spamassassin", 4150, 1896),
        ("formats/takeout/2019-10-28.mbox.gz", 288, 156),
        ("formats/tables/SMSSpamCollection", 4827, 747),
        ("formats/tables/spam.csv", 4825, 747),
    ],
)
def test_real_corpora(corpora, name, ham_count, spam_count):
    counts = Counter((mail.label, mail.public, mail.refusal) for mail in read(corpora / name, corpus=True))
    assert counts == {("ham", False, None): ham_count, ("spam", False, None): spam_count}


def test_sent_flag_is_set_for_every_source_type(tmp_path):
    takeout = [
        build_message(word, f"X-Gmail-Labels: {word}\n") for word in ["Gesendet", "Inbox", "Sent,Spam"]
    ]
    files = {
        "mail/.Sent/cur/1:2,S": build_message("a"),
        "Sent.mbox": build_mbox(build_message("b")),
        "all": build_mbox(*takeout),
    }
    write_files(tmp_path, files | {"mail/cur/2:2,S": build_message("c")})

    def read_sent_flags(name, label="ham"):
        return [mail.sent for mail in read(tmp_path / name, label)]

    for name in ["mail/.Sent", "mail/.Sent/cur", "mail/.Sent/cur/1:2,S", "Sent.mbox", "Sent.mbox#1", "all#1"]:
        assert (read_sent_flags(name), read_sent_flags(name, "spam")) == ([True], [False])
    assert (read_sent_flags("mail"), read_sent_flags("all")) == ([True, False], [True, False])


def test_only_explicitly_named_message_is_correction(tmp_path, monkeypatch):
    single_mbox = build_mbox(build_message("a"))
    files = {
        "a.eml": build_message("a"),
        "saved": single_mbox,
        "spam.txt": single_mbox,
        "one.mbox": single_mbox,
        "Junk": single_mbox,
        "two": single_mbox * 2,
    }
    write_files(
        tmp_path, files | {"box/a.eml": build_message("a"), "t.csv": b"text\nhi", "index": b"spam a.eml"}
    )
    for name in [
        "a.eml",
        "saved",
        "spam.txt",
        "two#2",
        "t.csv#2",
        pack_directory(tmp_path / "box", "zip") + "#a.eml",
    ]:
        assert [mail.sure for mail in read(tmp_path / name, "spam")] == [True]
        assert [mail.sure for mail in read(tmp_path / name)] == [False]
    for name in ["one.mbox", "Junk", "two", "box", "box.zip", "t.csv", "index"]:
        assert {mail.sure for mail in read(tmp_path / name, "spam")} == {False}
    for data, expected in [
        (build_message("a"), [True]),
        (single_mbox, [True]),
        (single_mbox * 2, [False, False]),
    ]:
        set_stdin(monkeypatch, data)
        assert [mail.sure for mail in read("-", "spam")] == expected


@pytest.mark.parametrize(
    ("name", "expected_mailbox"),
    [
        ("mail/cur/1:2,S", "mail"),
        ("mail/.Junk/new/2", "mail/.Junk"),
        ("mail/saved/a.eml", "mail/saved"),
        ("mail/all.mbox#2", "mail/all.mbox"),
        ("mail/rows.csv#2", "mail/rows.csv"),
        ("mail.zip#.Junk/new/2", "mail.zip#.Junk"),
        ("mail.zip#all.mbox#1", "mail.zip#all.mbox"),
    ],
)
def test_mailbox_is_independent_of_how_message_is_selected(tmp_path, name, expected_mailbox):
    files = dict.fromkeys(["cur/1:2,S", ".Junk/new/2", "saved/a.eml"], build_message("a"))
    files["all.mbox"] = build_mbox(build_message("b"), build_message("c"))
    files["rows.csv"] = b"label,text\nham,d\n"
    pack_directory(write_files(tmp_path / "mail", files), "zip")
    for source in (tmp_path, tmp_path / name):
        mailboxes = {mail.source: mail.mailbox for mail in read(source)}
        assert mailboxes[f"{tmp_path}/{name}"] == f"{tmp_path}/{expected_mailbox}"
