"""Each rejection names the format, and following its hint gives the correct labels."""

import gzip
import os
import random
import re
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import zipfile
from contextlib import closing
from pathlib import Path

import pandas as pd
import pyarrow
import pytest

from spamfilter import Filter
from spamfilter.errors import SourceError
from spamfilter.sources import TableOptions, read, table_formats
from tests.sources.builders import (
    CONTAINERS,
    build_mbox,
    build_message,
    pack_directory,
    read_labels,
    set_stdin,
    write_files,
)
from tests.support import run_command, run_json_command, skip_unless_ci

EXPECTED_LABELS = {"hello": "ham", "win": "spam"}
TABLE = b"label,text\nham,hello\nspam,win\n"
LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:%s\nsize 12345\n" % (b"0" * 64)
NOT_MAIL = {
    "Git LFS pointer": LFS_POINTER,
    "word list": b".ENCODING 2 0 20260101\n.MSG_COUNT 1 1 20260101\ncash 1 0 20260101\n",
    "Berkeley DB": bytes(12) + b"b1\x05\0" + bytes(500),
    "SpamAssassin's word list": b"v\t3\tdb_version # this must be the first line!!!\nv\t5\tnum_spam\n",
    "list of counts": b"0,0.64,0.32,1\n" * 20,
    "ARFF": b"% Spambase\n\n@relation spambase\n",
    "PDF": b"%PDF-1.7\n1 0 obj\n",
    "an image": b"\xff\xd8\xff\xe0\0\x10JFIF",
    "Outlook PST": b"!BDN\0\0",
    "MMDF": b"\1\1\1\1\n" + build_message("a") + b"\1\1\1\1\n",
    "encrypted with PGP": b"-----BEGIN PGP MESSAGE-----\n\nhQEMA\n",
    "binary data": random.Random(0).randbytes(300),
    "other text above": b"My mail\n" + build_mbox(build_message("a"), build_message("b")),
}


def get_read_error(source, label=None, **options):
    with pytest.raises(SourceError) as error:
        list(read(source, label, corpus=True, table=TableOptions(**options)))
    return str(error.value)


def read_corpus_labels(source, label=None, **options):
    return read_labels(source, label, corpus=True, table=TableOptions(**options))


def run_program(name, *arguments, **options):
    if not shutil.which(name):
        skip_unless_ci(name)
    return subprocess.run([name, *map(str, arguments)], check=True, stdout=subprocess.PIPE, **options).stdout


@pytest.mark.parametrize("description", NOT_MAIL)
def test_unsupported_format_is_rejected(tmp_path, monkeypatch, description):
    data = NOT_MAIL[description]
    write_files(tmp_path, {"file": data, "file.gz": gzip.compress(data), "index": b"ham file\n"})
    set_stdin(monkeypatch, data)
    for source in (tmp_path / "file", tmp_path / "file.gz", "-"):
        assert description in get_read_error(source, "ham")
    assert description in get_read_error(tmp_path / "file")
    write_files(tmp_path / "mail", {"cur/1700000000.M1P2.host:2,S": data, "a.eml": data, "b.txt": data})
    for source in (tmp_path / "mail", pack_directory(tmp_path / "mail", "zip"), tmp_path / "index"):
        assert {(mail.raw, description in mail.refusal) for mail in read(source, "ham")} == {(b"", True)}


@pytest.mark.parametrize("description", NOT_MAIL)
def test_message_body_cannot_cause_rejection(tmp_path, description):
    raw = b"Subject: a\n\n" + NOT_MAIL[description]
    write_files(tmp_path, {"saved": raw})
    assert [mail.raw for mail in read(tmp_path / "saved", "spam")] == [raw]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1251", "shift_jis", "iso2022_jp"])
def test_bare_text_is_accepted(tmp_path, encoding):
    write_files(tmp_path, {"note": "Привет,\n\f1 2 3\n\t{ok}\n".encode(encoding)})
    assert [(bool(mail.raw), mail.refusal) for mail in read(tmp_path / "note", "ham")] == [(True, None)]


def test_utf_16_mbox(tmp_path):
    raws = [build_message("é" * 50_000), build_message("b"), build_message("c" * 300_000)]
    write_files(tmp_path, {"box": build_mbox(*raws).decode().encode("utf-16")})
    assert [mail.raw for mail in read(tmp_path / "box", "ham")] == raws


def test_rejection_by_suffix_or_signature(tmp_path):
    page = b"<!DOCTYPE html>\n<title>Not found</title>"
    with closing(sqlite3.connect(tmp_path / "model")) as database:
        database.execute("create table words (word)")
    write_files(
        tmp_path, {"a.mbox": page, "a.tar.gz": page, "a.csv": page, "a.xml": b"<a/>", "b.csv": LFS_POINTER}
    )
    causes = {"a.mbox": "download", "a.tar.gz": "download", "a.csv": "web page", "a.xml": "not mail"}
    for name, cause in (causes | {"model": "SQLite", "b.csv": "LFS"}).items():
        assert cause in get_read_error(tmp_path / name, "spam")
    assert [mail.refusal for mail in read(tmp_path / "a.xml")] == ["it is a .xml file, not mail"]


def test_metadata_files_from_shell_glob_are_skipped(tmp_path):
    files = {"cmds": b"mv 1 2\n", "dovecot-uidlist": b"3 V1 N2\n", "dovecot.index.log": b"\1\3(\0\0\0\0\0"}
    write_files(
        tmp_path, files | {"README": b"About", "Inbox.msf": b"// <!-- <mdb:mork:z", "1": build_message("a")}
    )
    assert [mail.raw for path in tmp_path.iterdir() for mail in read(path, "ham")] == [build_message("a")]


@pytest.mark.parametrize("container", CONTAINERS)
def test_hint_for_unlabeled_mail(tmp_path, container):
    directory = write_files(
        tmp_path / "mail", {"1.eml": build_message("hello"), "2.eml": build_message("win")}
    )
    assert re.search(
        "all of one class.*--ham or --spam.*directories named ham and spam",
        get_read_error(pack_directory(directory, container)),
    )
    assert read_corpus_labels(pack_directory(directory, container), "spam") == dict.fromkeys(
        EXPECTED_LABELS, "spam"
    )
    os.renames(directory / "1.eml", directory / "ham/1.eml")
    os.renames(directory / "2.eml", directory / "spam/2.eml")
    assert read_corpus_labels(pack_directory(directory, container)) == EXPECTED_LABELS


@pytest.mark.parametrize("label", [None, "spam"])
@pytest.mark.parametrize(
    ("header", "ham", "spam"),
    [("label", "fine", "promo"), ("Klasse", "gut", "böse"), ("Prediction", "0", "1"), ("ok", "1", "0")],
)
def test_hint_for_unknown_labels(tmp_path, label, header, ham, spam):
    path = tmp_path / "t.csv"
    path.write_text(f"text,{header}\n" + f"hello,{ham}\nwin,{spam}\n" * 5, "utf-8")
    hint = f"--label-column 2 and give each of '{ham}', '{spam}' to --spam-label or --ham-label"
    assert hint in get_read_error(path, label)
    options = {"label_column": "2", "ham_labels": (ham,), "spam_labels": (spam,)}
    assert read_corpus_labels(path, label, **options) == ({"win": "spam"} if label else EXPECTED_LABELS)
    assert "if not, use --label-column none" in get_read_error(path, label)
    assert read_corpus_labels(path, "ham", label_column="none") == dict.fromkeys(EXPECTED_LABELS, "ham")


@pytest.mark.parametrize(
    ("data", "hint", "options"),
    [
        (
            "text,label\nhello,0\nwin,1\nwin,2\n",
            "give each of '0', '1', '2' to",
            {"ham_labels": ("0",), "spam_labels": ("1", "2")},
        ),
        ("text,label\nhello,ham\nwin,ad\n", "give each of 'ham', 'ad' to", {"spam_labels": ("ad",)}),
        ("text,body,label\nx,hello,0\ny,win,1\n", "use --text-column", {"text_column": "body"}),
        ("text,label,class\nhello,1,0\nwin,1,1\n", "use --label-column", {"label_column": "class"}),
        ("Art,Inhalt\nham,hello\nspam,win\n", "give --label-column its name", {"label_column": "Art"}),
        ("text,y\n" + "hello,0\nwin,1\n" * 5, "use --label-column", {"label_column": "y"}),
    ],
)
@pytest.mark.parametrize("container", ["file", "zip"])
def test_hints_for_columns(tmp_path, data, hint, options, container):
    write_files(tmp_path / "data", {"t.csv": data.encode()})
    source = tmp_path / "data/t.csv" if container == "file" else pack_directory(tmp_path / "data", container)
    try:
        (reason,) = [mail.refusal for mail in read(source, corpus=True)]
    except SourceError as error:
        reason = str(error)
    assert hint in reason
    assert read_corpus_labels(source, **options) == EXPECTED_LABELS


def test_word_count_table_is_rejected(tmp_path):
    names = ["Email No.", "text", "message", "spam", *(f"word{index}" for index in range(60)), "Prediction"]
    pd.DataFrame([["Email 1", *[0] * 64], ["Email 2", *[1] * 64]], columns=names).to_csv(tmp_path / "t.csv")
    assert "counts" in get_read_error(tmp_path / "t.csv", label_column="Prediction")


def test_hints_for_multiple_sheets_and_oversized_table(tmp_path, monkeypatch):
    sheets = {name: pd.DataFrame({"text": [word], "label": [name]}) for word, name in EXPECTED_LABELS.items()}
    with pd.ExcelWriter(tmp_path / "both.xlsx") as workbook:
        for name, sheet in sheets.items():
            sheet.to_excel(workbook, sheet_name=name)
            sheet.to_excel(tmp_path / f"{name}.xlsx")
    assert "save each separately" in get_read_error(tmp_path / "both.xlsx")
    assert (
        read_corpus_labels(tmp_path / "ham.xlsx") | read_corpus_labels(tmp_path / "spam.xlsx")
        == EXPECTED_LABELS
    )

    monkeypatch.setattr(table_formats, "MAX_CELL_COUNT", 4)
    write_files(tmp_path, {"t.csv": TABLE, "parts/aa": TABLE[:21], "parts/ab.csv": TABLE[21:]})
    assert "split it" in get_read_error(tmp_path / "t.csv")
    assert read_corpus_labels(tmp_path / "parts") == EXPECTED_LABELS


def test_hint_for_mbox_with_leading_text(tmp_path):
    mbox = build_mbox(build_message("a"), build_message("b"))
    assert "remove that text" in get_read_error(
        write_files(tmp_path, {"box": b"Title\n" + mbox}) / "box", "ham"
    )
    assert read_corpus_labels(write_files(tmp_path, {"box": mbox}) / "box", "ham") == {"a": "ham", "b": "ham"}


def test_hint_for_opendocument_table(tmp_path):
    with zipfile.ZipFile(tmp_path / "t.ods", "w") as workbook:
        workbook.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
    assert "save a table as CSV" in get_read_error(tmp_path / "t.ods")
    assert read_corpus_labels(write_files(tmp_path, {"t.csv": TABLE}) / "t.csv") == EXPECTED_LABELS


@pytest.fixture
def dovecot():
    """Yield a temporary home directory and a function that runs doveadm on it without a server."""
    with tempfile.TemporaryDirectory() as directory:
        home, user = Path(directory), {"user": 65534, "group": 65534} if os.getuid() == 0 else {}
        home.chmod(0o777)

        def run_doveadm(settings, *arguments, **options):
            base_settings = f"mail_location = maildir:{home}/Maildir\nbase_dir = {home}/run\nssl = no\n"
            (home / "conf").write_text(
                f"{base_settings}stats_writer_socket_path =\nlog_path = /dev/stderr\n{settings}"
            )
            environment = {"USER": "ann", "HOME": directory, "PATH": os.environ["PATH"]}
            run_program(
                "doveadm", "-c", home / "conf", *arguments, env=environment, cwd=home, **user, **options
            )

        yield home, run_doveadm


@pytest.mark.parametrize("storage", ["zstd", "LZ4", "encrypted", "dbox"])
def test_dovecot_storage_formats(dovecot, storage):
    home, run_doveadm = dovecot
    settings = f"mail_plugins = zlib\nplugin {{\nzlib_save = {storage.lower()}\n}}\n"
    if storage == "dbox":
        settings = f"mail_location = sdbox:{home}/Maildir\n"
    if storage == "encrypted":
        key = run_program(
            "openssl", "genpkey", "-algorithm", "EC", "-pkeyopt", "ec_paramgen_curve:prime256v1"
        )
        write_files(home, {"private": key, "public": run_program("openssl", "pkey", "-pubout", input=key)})
        keys = "".join(
            f"mail_crypt_global_{key_type}_key = <{home}/{key_type}\n" for key_type in ("private", "public")
        )
        settings = f"mail_plugins = mail_crypt\nplugin {{\n{keys}mail_crypt_save_version = 2\n}}\n"
    run_doveadm(settings, "mailbox", "create", "Unerwünscht")
    run_doveadm(settings, "save", "-m", "Unerwünscht", input=build_message("win"))
    run_doveadm(settings, "save", input=build_message("hello"))
    run_doveadm(settings, "flags", "add", "\\Seen", "mailbox", "INBOX")
    run_doveadm(settings, "save", input=build_message("unread"))
    if storage == "zstd":
        assert read_corpus_labels(home / "Maildir") == EXPECTED_LABELS
        return
    (reason,) = {mail.refusal for mail in read(home / "Maildir", corpus=True)}
    assert storage in reason
    command = reason.split("`")[1].replace(" -u USER", "").replace("DIR", f"{home}/copy")
    run_doveadm(settings + "namespace inbox {\ninbox = yes\n}\n", *command.split()[1:])
    assert read_corpus_labels(home / "copy") == EXPECTED_LABELS


def test_hint_for_classic_mac_line_endings(tmp_path):
    mbox = build_mbox(build_message("a"), build_message("b")).replace(b"\n", b"\r")
    assert "change each CR to LF" in get_read_error(write_files(tmp_path, {"box": mbox}) / "box", "ham")
    write_files(tmp_path, {"box": mbox.replace(b"\r", b"\n")})
    assert read_corpus_labels(tmp_path / "box", "ham") == {"a": "ham", "b": "ham"}


def test_hint_for_unsupported_compression(tmp_path):
    write_files(tmp_path, {"t.csv.lz4": pyarrow.compress(TABLE, "lz4", asbytes=True)})
    assert "LZ4; unpack it first" in get_read_error(tmp_path / "t.csv.lz4")
    write_files(tmp_path, {"t.csv": pyarrow.input_stream(tmp_path / "t.csv.lz4").read()})
    assert read_corpus_labels(tmp_path / "t.csv") == EXPECTED_LABELS


def test_empty_tar_has_no_messages(monkeypatch):
    set_stdin(monkeypatch, run_program("tar", "-cf", "-", "-T", os.devnull))
    assert list(read("-", "ham")) == []


def test_hint_for_model_export(tmp_path):
    with Filter(tmp_path / "old") as spamfilter:
        spamfilter.learn(build_message("win"), "spam")
    run_command("export", tmp_path / "model.jsonl", "--model", tmp_path / "old")
    assert "`spamfilter import`" in get_read_error(tmp_path / "model.jsonl", "ham")
    run_command("import", tmp_path / "model.jsonl", "--model", tmp_path / "new")
    (summary,) = run_json_command("info", "--model", tmp_path / "new")
    assert (summary["ham"], summary["spam"]) == (0, 1)


def test_extra_message_arguments_after_label_option_are_rejected(tmp_path):
    takeout = build_mbox(*(build_message(word, "X-Gmail-Labels: Inbox\n") for word in "ab"))
    write_files(
        tmp_path,
        {"all.mbox": takeout, "Junk/cur/1:2,S": build_message("c"), "Junk/cur/2:2,S": build_message("d")},
    )
    first, second = (f"{tmp_path}/all.mbox#{position}" for position in (1, 2))
    train = ("train", "--model", tmp_path / "model")
    for names in ([first, second], sorted(tmp_path.glob("Junk/cur/*"))):
        assert b"repeat" in run_command(*train, "--spam", *names, status=2).stderr
    assert not (tmp_path / "model").exists()
    run_command(*train, "--spam", first, "--spam", second, "--spam", tmp_path / "Junk/cur")
    with Filter(tmp_path / "model") as model:
        assert [record.label for record in model.learned()] == ["spam"] * 4
    run_command(*train, tmp_path / "Junk", "--spam", first)


def test_reading_a_database_keeps_its_locks(tmp_path):
    path = tmp_path / "1"
    script = "import sqlite3, sys; sqlite3.connect(sys.argv[1], timeout=0).execute('BEGIN EXCLUSIVE')"
    with closing(sqlite3.connect(path)) as database:
        database.executescript("CREATE TABLE t (a); BEGIN EXCLUSIVE")
        for source in (path, tmp_path):
            assert ["SQLite" in mail.refusal for mail in read(source)] == [True]
        result = subprocess.run([sys.executable, "-c", script, path], capture_output=True)
    assert b"database is locked" in result.stderr
