from collections import Counter
from pathlib import Path

import pytest

from spamfilter.errors import SourceError
from spamfilter.sources import ReadStatistics, read, spool, unread
from tests.sources.builders import (
    CONTAINERS,
    build_mbox,
    build_message,
    pack_directory,
    read_labels,
    set_stdin,
    write_files,
)
from tests.support import generate_messages


def build_message_files(files):
    return {name: build_message(word) for name, word in files.items()}


@pytest.mark.parametrize("container", CONTAINERS)
def test_localized_junk_and_trash_names(tmp_path, container):
    directories = {
        ".Unerw&APw-nscht": "a",
        ".Courrier ind&AOk-sirable": "b",
        ".Gel&APY-schte Elemente": "c",
        ".Kosz": "d",
        ".Unsure": "e",
        ".B&APw-ro": "f",
    }
    files = build_message_files({f"{directory}/cur/1:2,S": word for directory, word in directories.items()})
    source = pack_directory(write_files(tmp_path / "mail", files), container)
    assert read_labels(source, corpus=True) == {"a": "spam", "b": "spam", "f": "ham"}
    assert read_labels(source, "ham") == {"f": "ham"}


def test_localized_takeout_labels_apply_and_forged_labels_do_not(tmp_path):
    headers = {
        "a": "X-GM-THRID: 1\nX-Gmail-Labels: Спам,Непрочитанные\n",
        "b": "X-Gmail-Labels: =?UTF-8?B?6L+35oOR44Oh44O844Or?=\n",
        "c": "X-Gmail-Labels: Корзина\n",
        "d": "X-Gmail-Labels: Входящие,Непрочитанные\n",
        "forged": "Received: by me\nX-Gmail-Labels: Sent\n",
    }
    write_files(
        tmp_path, {"all.mbox": build_mbox(*map(build_message, headers, headers.values(), strict=True))}
    )
    assert read_labels(tmp_path / "all.mbox", corpus=True) == {"a": "spam", "b": "spam", "d": "ham"}
    assert not any(mail.sent for mail in read(tmp_path / "all.mbox", "ham"))


@pytest.mark.parametrize("container", CONTAINERS)
def test_unread_mail_is_ham_only_with_explicit_label(tmp_path, monkeypatch, container):
    files = {
        ".Lists/cur/1:2,": "listed",
        ".Junk/new/2": "junk",
        ".Sent/new/3": "sent",
        ".Not spam/new/4": "rescued",
        "cur/5:2,S": "read",
        "cur/6:2,a": "tagged",
        "new/7": "new",
    }
    source, statistics = (
        pack_directory(write_files(tmp_path / "mail", build_message_files(files)), container),
        ReadStatistics(),
    )
    ham = dict.fromkeys(["sent", "rescued", "read"], "ham")
    assert read_labels(source, corpus=True, statistics=statistics) == ham | {"junk": "spam"}
    assert (statistics.skipped.total(), {reason for _, reason in statistics.skipped}) == (3, {unread.UNREAD})
    ham |= dict.fromkeys(["listed", "tagged", "new"], "ham")
    assert read_labels(source, "ham") == ham
    assert len(read_labels(source)) == len(files)
    if container == "directory":
        assert read_labels(source / "new", "ham") == read_labels(source / "new/7", "ham") == {"new": "ham"}
    else:
        set_stdin(monkeypatch, Path(source).read_bytes())
        assert read_labels("-", "ham") == ham


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("name", ["new/1700000000.M1P2.host", "cur/1", "cur/1:2,"])
def test_maildir_without_flags_is_labeled(tmp_path, monkeypatch, container, name):
    monkeypatch.setattr(spool, "MAX_MEMORY_BYTES", 1)
    files = {name: "a", f".Work/{name}": "b", f".Junk/{name}": "c"}
    if name.startswith("cur"):
        files["new/2"] = "unseen"
    source = pack_directory(write_files(tmp_path / "mail", build_message_files(files)), container)
    assert read_labels(source, corpus=True) == {"a": "ham", "b": "ham", "c": "spam"}


@pytest.mark.parametrize(
    ("seen", "unseen"),
    [
        ("X-Mozilla-Status: 0001", "X-Mozilla-Status: 0000"),
        ("Status: RO", "Status: O"),
        ("Status: R", "X-UID: 2"),
    ],
)
def test_unread_mbox_messages_are_skipped_only_in_corpus(tmp_path, seen, unseen):
    mbox = build_mbox(
        build_message("b", unseen + "\n"),
        build_message("a", seen + "\n"),
        build_message("c", "X-Status: D\n"),
    )
    write_files(tmp_path, {"Inbox": mbox, "good.mbox": mbox, "ham.mbox": mbox})
    for name in ("Inbox", "good.mbox", "ham.mbox"):
        assert read_labels(tmp_path / name, "ham") == {"a": "ham", "b": "ham"}
    assert read_labels(write_files(tmp_path / "store", {"Inbox": mbox}), corpus=True) == {"a": "ham"}


def test_unread_and_deleted_apple_mail_is_skipped(tmp_path):
    for flags in range(4):
        plist = b"<key>flags</key>\n\t<integer>%d</integer>" % (2**33 + flags)
        write_files(
            tmp_path,
            {
                f"INBOX.mbox/{flags}.emlx": b"%d\n%s%s"
                % (len(build_message(flags)), build_message(flags), plist)
            },
        )
    assert read_labels(tmp_path, corpus=True) == {"1": "ham"}
    assert read_labels(tmp_path, "ham") == {"0": "ham", "1": "ham"}


@pytest.mark.parametrize("container", CONTAINERS)
def test_directory_named_new_is_not_a_maildir(tmp_path, container):
    mbox = build_mbox(build_message("a"), build_message("b"))
    files = {
        "new/box.mbox": mbox,
        "new/c.eml": build_message("c"),
        "new/logo": b"\x89PNG",
        "spam/1": build_message("d"),
    }
    source = pack_directory(write_files(tmp_path / "mail", files), container)
    assert sorted(read_labels(source, "ham")) == ["a", "b", "c"]
    assert read_labels(source, corpus=True) == {"d": "spam"}
    assert sorted(read_labels(tmp_path / "mail/new/box.mbox", "ham")) == ["a", "b"]
    write_files(tmp_path, {"new/1700000000.M1P2.host": mbox})
    assert len(list(read(tmp_path / "new"))) == 1


def test_spam_subdirectories_inherit_label(tmp_path):
    write_files(tmp_path / "spam", build_message_files({"phishing/1": "a", "pills/1": "b"}))
    assert read_labels(tmp_path / "spam", "spam") == {"a": "spam", "b": "spam"}


DATASETS = {
    "Ling-Spam": build_message_files({"bare/part1/3-1msg1.txt": "h", "bare/part1/spmsga1.txt": "s"}),
    "PU": build_message_files({"part1/1101legit56.txt": "h", "part1/1198spmsg90.txt": "s"}),
    "TREC": build_message_files({"data/inmail.1": "s", "data/inmail.2": "h"})
    | {"full/index": b"spam ../data/inmail.1\nham ../data/inmail.2\n"},
    "CSDMC": build_message_files({"TRAINING/TRAIN_00000.eml": "s", "TRAINING/TRAIN_00001.eml": "h"})
    | {"SPAMTrain.label": b"0 TRAIN_00000.eml\n1 TRAIN_00001.eml\n"},
}


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("name", DATASETS)
def test_public_dataset_layouts(tmp_path, container, name):
    write_files(tmp_path / "download/set", DATASETS[name])
    for source in (pack_directory(tmp_path / "download", container), tmp_path / "download/set"):
        assert read_labels(source, corpus=True) == {"h": "ham", "s": "spam"}
        assert (read_labels(source, "ham"), read_labels(source, "spam")) == ({"h": "ham"}, {"s": "spam"})


def test_only_first_lingspam_version_is_read(tmp_path):
    for version in ["bare", "lemm", "lemm_stop", "stop"]:
        write_files(
            tmp_path / version / "part1", build_message_files({"3-1msg1.txt": "h", "spmsga1.txt": version})
        )
    assert Counter(mail.label for mail in read(tmp_path, corpus=True)) == {"ham": 1, "spam": 1}
    assert read_labels(tmp_path / "lemm", "spam") == {"lemm": "spam"}


def test_directory_and_explicit_labels_override_filename_labels(tmp_path):
    files = {"0001.1999-12-10.farmer.ham.txt": "a", "spam_2.eml": "b", "ham/spam_3.eml": "c"}
    source = pack_directory(write_files(tmp_path / "spam", build_message_files(files)), "zip")
    assert read_labels(source, corpus=True) == {"a": "ham", "b": "spam", "c": "ham"}
    assert read_labels(source, "ham") == dict.fromkeys("abc", "ham")


def test_no_label_hint_without_unlabeled_mail(tmp_path):
    write_files(tmp_path, {"photo.png": b"\x89PNG", "Trash/1": build_message("a")})
    with pytest.raises(SourceError, match=r"no labeled mail \(skipped: not mail; deleted\)$"):
        read(tmp_path, corpus=True)


@pytest.mark.parametrize(
    "labels",
    ["Inbox,Phishing Training", "Opened,Bulk", "Opened,spam.la", "Work/Spam", "Spam test", "Inbox,Junk"],
)
def test_user_defined_gmail_label_is_not_spam(tmp_path, labels):
    headers = {"custom": labels, "good": "Inbox", "bad": "Spam,Bulk"}
    raws = [build_message(word, f"X-Gmail-Labels: {header}\n") for word, header in headers.items()]
    write_files(tmp_path, {"all.mbox": build_mbox(*raws), "Bulk.mbox": build_mbox(raws[0])})
    source, statistics = tmp_path / "all.mbox", ReadStatistics()
    assert read_labels(source, corpus=True, statistics=statistics) == {"good": "ham", "bad": "spam"}
    assert ["may or may not" in reason for _, reason in statistics.skipped] == [True]
    assert read_labels(source, "spam") == read_labels(tmp_path, "spam") == {"bad": "spam"}
    assert (
        read_labels(f"{source}#1", "ham") == read_labels(tmp_path / "Bulk.mbox", "ham") == {"custom": "ham"}
    )


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("directory", [".Bulk", ".Work.Phishing training", ".Work.Spam", "Bulk Mail"])
def test_user_defined_mailbox_is_not_spam(tmp_path, container, directory):
    files = {"cur/1:2,S": "good", ".INBOX.Junk/cur/2:2,S": "bad", f"{directory}/cur/3:2,S": "custom"}
    source, statistics = (
        pack_directory(write_files(tmp_path / "mail", build_message_files(files)), container),
        ReadStatistics(),
    )
    assert read_labels(source, corpus=True, statistics=statistics) == {"good": "ham", "bad": "spam"}
    assert ["may or may not" in reason for _, reason in statistics.skipped] == [True]
    assert read_labels(source, "spam") == {"bad": "spam"}
    for label in ("ham", "spam"):
        assert read_labels(tmp_path / "mail" / directory, label) == {"custom": label}


def test_ambiguous_names_in_thunderbird_and_datasets(tmp_path):
    mailboxes = {"Inbox": "good", "[Gmail].sbd/Spam": "bad", "Bulk": "custom", "Work.sbd/Spam": "work"}
    write_files(
        tmp_path / "store", {name: build_mbox(build_message(word)) for name, word in mailboxes.items()}
    )
    write_files(tmp_path / "set", build_message_files({"legit/1": "good", "phishing/1": "bad"}))
    for source in ("store", "set"):
        assert read_labels(tmp_path / source, corpus=True) == {"good": "ham", "bad": "spam"}


@pytest.mark.parametrize("name", [".probably-spam", ".JunkMail", ".INBOX.LearnAsSpam"])
def test_unrecognized_junk_maildir_is_skipped_unless_named(name, tmp_path):
    ham, spam, work, junk = (raw for _, raw in generate_messages(4))
    for directory, raw in {"": ham, ".Junk": spam, ".Work": work, name: junk}.items():
        (tmp_path / directory / "cur").mkdir(parents=True)
        (tmp_path / directory / "cur" / "1700000000.M1P1.host:2,S").write_bytes(raw)

    assert {mail.raw for mail in read(tmp_path, "ham")} == {ham, work}
    assert {mail.raw for mail in read(tmp_path, corpus=True)} == {ham, work, spam}
    for label in ("ham", "spam"):
        assert [mail.raw for mail in read(tmp_path / name, label)] == [junk]


@pytest.mark.parametrize("path_suffix", [".mbox/mbox", ".mbox/4F2A/Data/1/Messages/1.emlx", ".sbd/2024"])
def test_unrecognized_junk_in_apple_mail_and_thunderbird_is_skipped(path_suffix, tmp_path):
    work, junk = (raw for _, raw in generate_messages(2))
    for directory, raw in {"Work": work, "probably-spam": junk}.items():
        path = tmp_path / (directory + path_suffix)
        path.parent.mkdir(parents=True)
        mbox = (b"From - Mon Jan  1 00:00:00 2024\n" + raw + b"\n\n") * 2
        path.write_bytes(b"%d\n" % len(raw) + raw if path.suffix == ".emlx" else mbox)

    assert {"/Work." in mail.source for mail in read(tmp_path, "ham")} == {True}
