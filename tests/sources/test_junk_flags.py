import io
import json
import random
import tarfile

import pytest

from spamfilter.sources import ReadStatistics, read, spool
from spamfilter.sources.labeling import FLAGGED_AS_JUNK
from spamfilter.sources.message_flags import MessageFlags, parse_header_flags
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
    "dovecot-keywords": b"0 $NotJunk\n1 $Label1\n2 $Junk\n",
    "cur/1:2,Sab": build_message("good"),
    "cur/2:2,Sbc": build_message("flagged"),
    "cur/3:2,Sac": build_message("disputed"),
    ".Work/dovecot-keywords": b"0 Junk\r\n2 $Forwarded\r\n",
    ".Work/cur/4:2,Sa": build_message("flagged-too"),
    ".Work/cur/5:2,Sc": build_message("work"),
    ".Junk/dovecot-keywords": b"0 $Junk\n1 $NotJunk\n",
    ".Junk/cur/6:2,Sa": build_message("junk"),
    ".Junk/cur/7:2,Sb": build_message("missed"),
}
MAILDIR_HAM = dict.fromkeys(["good", "disputed", "work"], "ham")


def build_proton_export():
    label_ids = {
        "inbox": "0",
        "sent": "7",
        "draft": "8",
        "trash": "3",
        "spam": "4",
        "work": "w==",
        "bulk": "b==",
    }
    labels = [{"ID": "w==", "Name": "Work"}, {"ID": "b==", "Name": "Phishing"}, {"ID": "4", "Name": "Spam"}]
    files = {"labels.json": json.dumps({"Version": 1, "Payload": labels}).encode()}
    for word, label_id in label_ids.items():
        files[f"{word}==.eml"] = build_message(word)
        files[f"{word}==.metadata.json"] = json.dumps({"Payload": {"LabelIDs": ["5", label_id]}}).encode()
    return files


def build_shuffled_tar(files, seed):
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w") as archive:
        for name in random.Random(seed).sample(sorted(files), len(files)):
            member = tarfile.TarInfo(f"./{name}")
            member.size = len(files[name])
            archive.addfile(member, io.BytesIO(files[name]))
    return data.getvalue()


@pytest.mark.parametrize("container", CONTAINERS)
def test_dovecot_keywords_apply_per_mailbox(tmp_path, container):
    source, statistics = pack_directory(write_files(tmp_path / "mail", MAILDIR), container), ReadStatistics()
    spam = {"junk": "spam", "missed": "spam"}
    assert read_labels(source, corpus=True, statistics=statistics) == MAILDIR_HAM | spam
    assert sum(count for (_, reason), count in statistics.skipped.items() if reason == FLAGGED_AS_JUNK) == 2
    assert (read_labels(source, "ham"), read_labels(source, "spam")) == (MAILDIR_HAM, spam)
    prefix = f"{source}/" if container == "directory" else f"{source}#"
    assert read_labels(f"{prefix}cur", "ham") == {"good": "ham", "disputed": "ham"}
    assert read_labels(f"{prefix}cur/2:2,Sbc", "ham") == {"flagged": "ham"}
    assert read_labels(f"{prefix}.Junk", "ham") == {"junk": "ham", "missed": "ham"}


@pytest.mark.parametrize("seed", range(10))
def test_labels_are_independent_of_member_order_in_pipe(monkeypatch, seed):
    monkeypatch.setattr(spool, "MAX_MEMORY_BYTES", 1)
    set_stdin(monkeypatch, build_shuffled_tar(MAILDIR, seed))
    assert read_labels("-", "ham") == MAILDIR_HAM
    set_stdin(monkeypatch, build_shuffled_tar(build_proton_export(), seed))
    assert read_labels("-", "spam") == {"spam": "spam"}


@pytest.mark.parametrize("container", CONTAINERS)
def test_courier_keywords(tmp_path, container):
    files = {
        "courierimapkeywords/:list": b"Work\nJunk\n\n1.M1.host:0\n2.M2.host:0 1\n",
        "cur/1.M1.host:2,S": build_message("good"),
        "cur/2.M2.host:2,S": build_message("flagged"),
    }
    source = pack_directory(write_files(tmp_path / "mail", files), container)
    assert read_labels(source, "ham") == {"good": "ham"}
    for seed in range(6):
        (tmp_path / "shuffled.tar").write_bytes(build_shuffled_tar(files, seed))
        assert read_labels(tmp_path / "shuffled.tar", "ham") == {"good": "ham"}


@pytest.mark.parametrize(
    ("header", "is_junk"),
    [
        ("X-Keywords: $Label1 $Junk", True),
        ("X-Keywords: work,\n JUNK", True),
        ("X-Mozilla-Keys: $label1 junk      ", True),
        ("X-Mozilla-Keys: junk\nX-Keywords: $NotJunk", True),
        ("X-Evolution: 0000002a-0090", True),
        ("X-Evolution: 00000080-0010", False),
        ("X-Keywords: $NotJunk JunkRecorded", False),
        ("X-Keywords: $Junk NonJunk", False),
        ("X-Mozilla-Keys: nonjunk", False),
        ("X-Spam-Flag: YES", False),
    ],
)
@pytest.mark.parametrize("newline", [b"\n", b"\r\n"])
def test_junk_keywords_in_headers(tmp_path, header, is_junk, newline):
    raw = build_message("a", header + "\n")
    files = {"Inbox": build_mbox(raw), "saved/a.eml": raw, "Maildir/cur/1:2,S": raw}
    write_files(tmp_path, {name: data.replace(b"\n", newline) for name, data in files.items()})
    for name in ("Inbox", "saved", "Maildir"):
        assert len(list(read(tmp_path / name, "ham"))) == (0 if is_junk else 1)
        assert len(list(read(tmp_path / name, "spam"))) == 1


@pytest.mark.parametrize("header", ["X-Mozilla-Status2: 00200000", "X-Evolution: 00000001-0012"])
def test_deletion_flags_apply_only_in_mbox(tmp_path, header):
    raw = build_message("a", header + "\n")
    write_files(tmp_path, {"Junk": build_mbox(raw), ".Junk/cur/1:2,S": raw})
    assert [len(list(read(tmp_path / name, "spam"))) for name in ("Junk", ".Junk")] == [0, 1]


@pytest.mark.parametrize("container", CONTAINERS)
def test_proton_labels(tmp_path, container):
    source = pack_directory(write_files(tmp_path / "export", build_proton_export()), container)
    ham = dict.fromkeys(["inbox", "sent", "work"], "ham")
    assert read_labels(source, corpus=True) == ham | {"spam": "spam"}
    assert [mail.raw for mail in read(source, "ham") if mail.sent] == [build_message("sent")]
    assert len(list(read(source))) == 7


def test_sorted_directory_overrides_gmail_labels(tmp_path):
    files = {
        "all/1.eml": b"\xef\xbb\xbf" + build_message("a", "X-Mozilla-Status: 0001\nX-Gmail-Labels: Spam\n"),
        "spam/2.eml": build_message("b", "X-Gmail-Labels: Inbox\n"),
        "ham/4.eml": build_message("disputed", "X-Gmail-Labels: Spam\n"),
        "cur/3:2,S": build_message("c", "X-Gmail-Labels: Inbox\n"),
        "cur/5:2,S": build_message("imported", "X-Gmail-Labels: Spam\n"),
    }
    assert read_labels(write_files(tmp_path, files), corpus=True) == {"a": "spam", "b": "spam", "c": "ham"}


@pytest.mark.parametrize("container", CONTAINERS)
def test_attachments_and_search_indexes_are_not_messages(tmp_path, container):
    files = {
        "INBOX.mbox/0A1B/Data/3/Attachments/3001/2/forwarded.eml": "attached",
        "Inbox/Attachments-12/notes.txt": "exported",
        "Inbox.mozmsgs/1.wdseml": "indexed",
        "MailData/Signatures/1.mailsignature": "signature",
        "Attachments.mbox/0A1B/Data/Messages/1.emlx": "apple",
        "Attachments/cur/1:2,S": "maildir",
    }
    write_files(tmp_path / "mail", {name: build_message(word) for name, word in files.items()})
    assert sorted(read_labels(pack_directory(tmp_path / "mail", container), "ham")) == ["apple", "maildir"]
    assert read_labels(tmp_path / "mail/INBOX.mbox/0A1B/Data/3/Attachments", "spam") == {"attached": "spam"}


@pytest.mark.parametrize("newline", [b"\n", b"\r\n", b"\r"])
@pytest.mark.parametrize(("flags", "is_junk"), [(2**24, True), (2**25, False), (2**24 + 2**25, False)])
def test_apple_junk_flag_with_converted_line_ends(tmp_path, newline, flags, is_junk):
    raw = build_message("a")
    emlx = b'%d\n%s<?xml version="1.0"?>\n<key>flags</key><integer>%d</integer>' % (len(raw), raw, flags)
    write_files(tmp_path, {"1.EMLX": emlx.replace(b"\n", newline)})
    assert [mail.raw for mail in read(tmp_path, "ham")] == ([] if is_junk else [raw.replace(b"\n", newline)])


@pytest.mark.parametrize("labels", ['"Spam, eggs"', '"Receipts, spam"', '"a, Trash, b",Opened', '5" disks'])
def test_gmail_label_with_comma_is_one_label(tmp_path, labels):
    ham = build_message("good", f"X-Gmail-Labels: Archived,{labels}\n")
    spam = build_message("bad", f"X-Gmail-Labels: {labels},Spam\n")
    write_files(tmp_path, {"all.mbox": build_mbox(ham, spam)})
    assert read_labels(tmp_path, corpus=True) == {"good": "ham", "bad": "spam"}


@pytest.mark.parametrize("padding", [b"", b"\xef\xbb\xbf", b"\r\n"])
def test_gmail_labels_follow_padding_and_envelope(tmp_path, padding):
    write_files(tmp_path, {"1.eml": padding + build_mbox(build_message("bad", "X-Gmail-Labels: Spam\n"))})
    assert read_labels(tmp_path, corpus=True) == {"bad": "spam"}


@pytest.mark.parametrize(("directory", "source"), [("cur", "."), (".", "cur/."), ("cur", "../cur")])
def test_keywords_apply_under_any_name_of_directory(tmp_path, monkeypatch, directory, source):
    files = {"dovecot-keywords": b"0 Junk", "cur/1:2,Sa": build_message("a"), "cur/2:2,S": build_message("b")}
    monkeypatch.chdir(write_files(tmp_path, files) / directory)
    assert read_labels(source, "ham") == {"b": "ham"}


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("metadata", [b"", b'{"Payload": {"LabelIDs": ["4"', b"{}"])
def test_message_with_corrupt_proton_metadata_is_skipped(tmp_path, container, metadata):
    files = {"a==.eml": build_message("a"), "a==.metadata.json": metadata}
    source, statistics = pack_directory(write_files(tmp_path / "export", files), container), ReadStatistics()
    assert read_labels(source, "ham", statistics=statistics) == {}
    assert any("corrupt" in reason for _, reason in statistics.skipped)


@pytest.mark.parametrize(
    "header",
    [
        "X-Keywords: $Junk",
        "X-Mozilla-Keys: junk",
        "X-Mozilla-Status: 0009",
        "X-Mozilla-Status2: 00200000",
        "X-Evolution: 0000002a-0090",
        "Status: RO",
        "X-Status: D",
        "X-UID: 7",
        "X-IMAP: 1 2",
    ],
)
@pytest.mark.parametrize("change_case", [str.lower, str.upper])
def test_state_header_names_are_case_insensitive(header, change_case):
    name, value = header.split(":")
    expected = parse_header_flags(build_message("a", f"{header}\n"))
    assert parse_header_flags(build_message("a", f"{change_case(name)}:{value}\n")) == expected
    assert expected != MessageFlags()
