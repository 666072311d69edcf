import csv
import gzip
import io
import json
import os
from contextlib import suppress

import pandas as pd
import pyarrow
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyarrow import parquet

from spamfilter.errors import SourceError
from spamfilter.mail.bare_text import unescape_message
from spamfilter.mail.fingerprint import compute_message_id
from spamfilter.sources import ReadStatistics, TableOptions, read
from spamfilter.tokens.document import build_documents
from spamfilter.tokens.feature_set import ALL_FEATURES
from tests.sources.builders import (
    CONTAINERS,
    build_message,
    pack_directory,
    read_labels,
    set_stdin,
    write_files,
)
from tests.support import run_command

EXPECTED_ROWS = [("spam", "Win £5, now"), ("ham", "NA")]
VALID_CSV = 'label,text\nspam,"Win £5, now"\nham,NA\n'


@pytest.fixture
def write_table(tmp_path):
    def write_file(data, name="mail.csv"):
        (tmp_path / name).write_bytes(data.encode() if isinstance(data, str) else data)
        return tmp_path / name

    return write_file


def read_rows(path, **options):
    return [
        (mail.label, mail.raw.decode()) for mail in read(path, corpus=True, table=TableOptions(**options))
    ]


@pytest.mark.parametrize(
    "data",
    [
        VALID_CSV,
        VALID_CSV.encode("utf-8-sig"),
        VALID_CSV.encode("utf-16"),
        VALID_CSV.encode("cp1252"),
        VALID_CSV.replace("\n", "\r"),
        gzip.compress(VALID_CSV.encode()),
        "Messages\n\n Category ;Message\r\nJunk;Win £5, now\r\n;\r\nHam ;NA\r\n",
        'id,Text,is_spam\n7,"Win £5, now",TRUE\n8,NA,0.0\n',
        'email,text,spam\na@b,"Win £5, now",1\nc@d,NA,0\n',
        "v1,v2,,\nspam,Win £5, now,\nham,NA,,\n",
        "spam\tWin £5, now\nham\tNA\n",
        'Email Text,Email Type\n"Win £5, now",Phishing Email\nNA,Safe Email\n',
        'LABEL,TEXT,URL,EMAIL,PHONE\nSmishing,"Win £5, now",No,No,yes\nham,NA,No,No,No\n',
        'text,is_ham\n"Win £5, now",0\nNA,1\n',
        'text,label,label_text\n"Win £5, now",0,spam\nNA,1,ham\n',
        'text,label,spam\n"Win £5, now",1,true\nNA,0,false\n',
        'label,text\nspam,"Win £5, now"\nlabel,text\nham,NA\n',
        '[\n {"text": "Win £5, now", "label": 1},\n {"label": 0, "text": "NA"}\n]',
        '{"version": 1, "data": [{"text": "Win £5, now", "label": "spam"}, {"label": "ham", "text": "NA"}]}',
        '{"a": {"text": "Win £5, now", "label": "spam"}, "b": {"label": "ham", "text": "NA"}}',
        'text,label\n"Win £5, now",1.000000e+00\nNA,０\n',
        'text,label,priority\n"Win £5, now",1,Normal\nNA,0,Normal\n',
        "1\tWin £5, now\n0\tNA\n",
        '{"text": "Win £5, now", "label": 1}\n\n{"label": false, "text": "NA"}\n',
    ],
)
def test_table_format_variants(write_table, data):
    assert read_rows(write_table(data)) == EXPECTED_ROWS


def test_workbook_with_notes_sheet(tmp_path):
    with pd.ExcelWriter(tmp_path / "mail.xlsx") as workbook:
        pd.DataFrame({"About": ["Exported on Monday"]}).to_excel(workbook, sheet_name="Notes")
        pd.DataFrame(EXPECTED_ROWS, columns=["Label", "Text"]).to_excel(
            workbook, sheet_name="Mail", startrow=2
        )
    assert read_rows(tmp_path / "mail.xlsx") == EXPECTED_ROWS


def test_csv_round_trip(write_table):
    text = st.text('ab ,;\t"\n|é').map("x{}".format)

    @given(st.lists(st.tuples(st.sampled_from(["ham", "spam"]), text), min_size=1), st.sampled_from(",;\t"))
    def check_property(expected, delimiter):
        file = io.StringIO()
        csv.writer(file, delimiter=delimiter).writerows([("label", "text"), *expected])
        assert read_rows(write_table(file.getvalue().encode("utf-8-sig"))) == expected

    check_property()


def test_long_cells_subjects_and_plain_tsv(write_table):
    assert read_rows(write_table("label,text\nham," + "long " * 10**5)) == [("ham", "long " * 10**5)]
    assert read_rows(write_table("subject,body,label\nHi,there,ham")) == [("ham", "Subject: Hi\n\nthere")]
    assert read_rows(write_table('ham\t"a\nspam\tb\nham\t"c" d\n', "sms")) == [
        ("ham", '"a'),
        ("spam", "b"),
        ("ham", '"c" d'),
    ]


def test_column_and_label_options(write_table):
    path = write_table('good,words,more\n0,"Win £5, now",x\n1,NA,y\n')
    options = {"spam_labels": ("0",), "ham_labels": ("1",)}
    assert read_rows(path, text_column="words", label_column="Good", **options) == EXPECTED_ROWS
    path = write_table('0,"Win £5, now",x\n1,NA,y\n')
    assert read_rows(path, text_column="2", label_column="1", **options) == EXPECTED_ROWS


@pytest.mark.parametrize(
    ("data", "error"),
    [
        (VALID_CSV + "\nmaybe,x\n", "row 5 has the unknown label 'maybe'"),
        (VALID_CSV + 'ham,"open\nham,x\n', "row 4 has a misplaced quotation mark"),
        ("label,text,body\nham,a,b\n", r"'text'.*'body'.*--text-column"),
        ("label,class,text\nham,spam,b\n", r"'label'.*'class'.*--label-column"),
        ("text,sender\nhello,1\n", "--ham or --spam"),
        ('{"text": "a", "label": 1}\n[1]\n', "line 2"),
        ('\n{"text": "a", "label": 1,\n"x" 1}', "line 3 is not valid JSON"),
        ("", "no labeled mail"),
        (b"PK\3\4 and no more", "corrupt"),
    ],
)
def test_invalid_table_fails_eagerly(write_table, data, error):
    with pytest.raises(SourceError, match=error):
        read(write_table(data), corpus=True)


def test_explicit_label_selects_matching_or_named_rows(write_table):
    path, statistics = write_table(VALID_CSV), ReadStatistics()
    assert [mail.source for mail in read(path, "ham", statistics=statistics)] == [f"{path}#3"]
    assert statistics.skipped == {(str(path), "stored as spam"): 1}
    assert [mail.label for mail in read(f"{path}#2", "ham")] == ["ham"]


def test_labels_are_required_only_for_corpus(write_table):
    path = write_table("text\nhello, you\nbye\n")
    assert [mail.raw for mail in read(path)] == [b"hello, you", b"bye"]
    assert [mail.label for mail in read(path, "spam")] == ["spam", "spam"]


@pytest.mark.parametrize(
    ("text", "encoding"), [("only £5", "cp1252"), ("免费发票优惠代开", "gbk"), ("Купите сейчас", "cp1251")]
)
def test_legacy_charsets(text, encoding, tmp_path):
    (tmp_path / "t.csv").write_text(f"label,text\nspam,{text}\n", encoding)
    assert [mail.raw.decode() for mail in read(tmp_path / "t.csv", corpus=True)] == [text]


@pytest.mark.parametrize("orient", ["records", "columns", "index", "split", "table", "values"])
def test_pandas_json_orientations(write_table, orient):
    frame = pd.DataFrame(EXPECTED_ROWS, columns=["label", "text"])
    assert read_rows(write_table(frame.to_json(orient=orient), "mail.json")) == EXPECTED_ROWS


def test_parquet_class_names(tmp_path):
    data = pyarrow.table({"sms": ["Win £5, now", "NA", "unknown"], "label": [0, 1, -1]})
    metadata = {"info": {"features": {"label": {"names": ["spam", "ham"], "_type": "ClassLabel"}}}}
    parquet.write_table(data.replace_schema_metadata({"huggingface": json.dumps(metadata)}), tmp_path / "t")
    assert read_rows(tmp_path / "t") == EXPECTED_ROWS
    os.truncate(tmp_path / "t", 200)
    with pytest.raises(SourceError, match="truncated"):
        read_rows(tmp_path / "t")


@pytest.mark.parametrize("writer", ["to_csv", "to_json", "to_parquet", "to_excel"])
def test_table_is_detected_without_filename(monkeypatch, writer):
    file = io.BytesIO()
    getattr(pd.DataFrame({"text": ["win", "hello"], "label": [1, 0]}), writer)(file)
    set_stdin(monkeypatch, file.getvalue())
    assert read_labels("-", "spam") == {"win": "spam"}


def test_blank_or_malformed_label_is_skipped_and_reported(write_table):
    path = write_table("label,text\n" + "ham,a\n" * 200 + ',b\nNaN,c\n"{""mode"":1",d\n')
    for options in [{"corpus": True}, {"label": "ham"}]:
        statistics = ReadStatistics()
        assert read_labels(path, statistics=statistics, **options) == {"a": "ham"}
        assert statistics.skipped == {
            (f"{path}#{row_number}", "a row without a label"): 1 for row_number in (202, 203, 204)
        }


def test_subject_is_not_duplicated(write_table):
    path = write_table("text,label,subject,message\nHi there,1,Hi,there\n")
    assert read_rows(path) == [("spam", "Subject: Hi\n\nthere")]


@pytest.mark.parametrize("container", CONTAINERS)
def test_nested_labeled_tables_are_read(tmp_path, container):
    files = {
        "train.csv": b"text,label\na,1\nb,0\n",
        "more/SMSSpamCollection": b"ham\tc\nspam\td\n",
        "more/extra.txt": b"ham\te\nspam\tf\n",
        "test.csv": b"text\nunlabelled\n",
        "contacts.csv": b"name,email,type\nAnn,a@b,home\n",
        "metadata.json": b'{"title": "A data set"}',
        "readme": b"ham\tan example\nspam\tanother\n",
    }
    source = pack_directory(write_files(tmp_path / "spam", files), container)
    assert read_labels(source, corpus=True) == dict.fromkeys("adf", "spam") | dict.fromkeys("bce", "ham")
    assert read_labels(source, "ham") == dict.fromkeys("bce", "ham")
    for mail in read(source):
        assert list(read(mail.source)) == [mail]


@pytest.mark.parametrize("container", CONTAINERS)
def test_unlabeled_tables_are_read_only_without_other_mail(tmp_path, container):
    statistics = ReadStatistics()
    source = pack_directory(
        write_files(tmp_path / "data", {"ham.csv": b"text\na\n", "spam.csv": b"text\nb\n"}), container
    )
    assert read_labels(source, corpus=True, statistics=statistics) == {"a": "ham", "b": "spam"}
    assert (statistics.skipped, statistics.is_ordered) == ({}, False)
    source = pack_directory(write_files(tmp_path / "data", {"1.eml": build_message("c")}), container)
    assert read_labels(source, "ham", statistics=statistics) == {"c": "ham"}
    assert [read_labels(location, "ham") for location, _ in statistics.skipped] == [
        {"a": "ham"},
        {"b": "ham"},
    ]


def test_sample_submission_is_rejected(tmp_path):
    write_files(tmp_path, {"sample_submission.csv": b"id,label\nmail_1,0\nmail_2,1\n"})
    assert [(mail.raw, "text column" in mail.refusal) for mail in read(tmp_path, corpus=True)] == [
        (b"", True)
    ]


def test_arbitrary_table_yields_messages_or_source_error(write_table):
    cells = st.sampled_from(
        ["text", "label", "subject", "ham", "spam", "1", "", "a b", '"', None, 0.5, "\ud800"]
    )
    values = st.recursive(cells, lambda inner: st.lists(inner) | st.dictionaries(cells.map(str), inner))
    lines = st.lists(st.lists(cells.map(str), max_size=4).map(",".join)).map("\n".join)

    @given(
        values.map(json.dumps) | lines, st.sampled_from(["t.csv", "t.json"]), st.sampled_from([None, "ham"])
    )
    def check_property(text, name, label):
        with suppress(SourceError):
            mails = read(write_table(text.encode(errors="replace"), name), label, corpus=True)
            assert all(mail.raw.strip() and mail.label for mail in mails)

    check_property()


@pytest.mark.parametrize("name", ["ham", "not_spam", "Legit", "legitimate", "safe", "is_legit", "isHam"])
@pytest.mark.parametrize(("true_value", "false_value"), [("1", "0"), ("yes", "no"), ("true", "false")])
def test_true_means_ham_in_ham_column(write_table, name, true_value, false_value):
    text = f'text,{name}\n"Win £5, now",{false_value}\nNA,{true_value}\n'
    records = [{"text": "Win £5, now", name: false_value}, {"text": "NA", name: true_value}]
    assert read_rows(write_table(text)) == read_rows(write_table(f"My mail\n{text}")) == EXPECTED_ROWS
    assert read_rows(write_table(json.dumps(records), "mail.json")) == EXPECTED_ROWS
    assert read_labels(write_table(text, "saved"), "spam") == {"now": "spam"}


@pytest.mark.parametrize("header", ["text,junk", "tweet,spam", "text,phishing"])
def test_true_means_spam_in_spam_column(write_table, header):
    assert read_rows(write_table(f'{header}\n"Win £5, now",1\nNA,0\n')) == EXPECTED_ROWS


@pytest.mark.parametrize(
    ("header", "options", "hint", "corrective_options"),
    [
        ("tweet,ham", {}, "give it to --label-column", {"label_column": "ham"}),
        (
            "text,ham_flag",
            {"label_column": "2"},
            "--ham-label",
            {"spam_labels": ("0",), "ham_labels": ("1",)},
        ),
    ],
)
def test_ambiguous_boolean_column_requires_options(write_table, header, options, hint, corrective_options):
    path = write_table(f'{header}\n"Win £5, now",0\nNA,1\n')
    with pytest.raises(SourceError, match=hint):
        read_rows(path, **options)
    assert read_rows(path, **options, **corrective_options) == EXPECTED_ROWS


@pytest.mark.parametrize(
    "prefixes",
    [["SMS,receive,5550101"] * 3, ["SMS,a,1", "MMS,b,2", "MMS,c,3"], ["text,message,sms"] * 3, ["Email"] * 3],
)
def test_first_row_with_column_names_as_values_is_data(write_table, prefixes):
    rows = [("spam", "Claim your lottery prize"), ("ham", "Shall we meet today"), ("ham", "Yes noon is fine")]
    lines = [f"{prefix},{label},{text}" for prefix, (label, text) in zip(prefixes, rows, strict=True)]
    assert read_rows(write_table("\n".join(lines))) == rows


def test_text_that_equals_column_name_is_not_header(write_table):
    texts = [*(f"this is number {index}" for index in range(9)), "Message", "the last one"]
    assert [mail.raw.decode() for mail in read(write_table("\n".join(texts)), "ham")] == texts


@pytest.mark.parametrize("name", ["Title", "subject_line", "EmailSubject", "Betreff", "Тема"])
@pytest.mark.parametrize("text_name", ["text", "nachricht"])
def test_subject_column_names(write_table, name, text_name):
    path = write_table(f"has_subject,{name},{text_name},label\n1,Hi to you,see you there,ham\n")
    assert read_rows(path) == [("ham", "Subject: Hi to you\n\nsee you there")]


def test_address_column_is_not_text(write_table):
    path = write_table("email,comment,label\nann@example.org,see you there,ham\n")
    assert read_rows(path) == [("ham", "see you there")]


def test_html_column_replaces_empty_text(write_table):
    path = write_table("body_text,body_html,label\na,<p>a</p>,ham\n,<p>b</p>,spam\n")
    assert read_rows(path) == [("ham", "a"), ("spam", "<p>b</p>")]


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ("Subject: Hi\nbody", b"Subject: Hi\nbody"),
        (
            "Received: by x\nSubject: =?utf-8?q?Hi?=\n\nbody",
            b"Received: by x\nSubject: =?utf-8?q?Hi?=\n\nbody",
        ),
        ("\nMessage-ID: <1@x>\n\nbody", b"Subject: Hi\nMessage-ID: <1@x>\n\nbody"),
        ("From: a@b\nSubject: Old\n\nquoted", b"Subject: Hi\n\nFrom: a@b\nSubject: Old\n\nquoted"),
        (
            "Subject: Hi\nContent-Type: text/plain; charset=latin1\n\ncafé",
            b"Subject: Hi\nContent-Type: text/plain; charset=latin1\n\ncaf\xe9",
        ),
    ],
)
def test_raw_message_in_cell(write_table, cell, expected):
    path = write_table(json.dumps([{"subject": "Hi", "message": cell, "label": "ham"}]), "mail.json")
    assert [mail.raw for mail in read(path, corpus=True)] == [expected]


@pytest.mark.parametrize(
    "fields",
    [
        {"email": {"subject": "Hi", "body": "Win"}},
        {"subject": "Hi", "body": {"contentType": "text", "content": "Win"}},
        {"subject": "Hi", "text": "Win", "metadata": {"message": "exported"}},
    ],
)
def test_text_in_nested_json_object(write_table, fields):
    [mail] = read(write_table(json.dumps([{"label": "spam", **fields}]), "mail.json"), corpus=True)
    assert (mail.label, mail.raw) == ("spam", b"Subject: Hi\n\nWin")


@pytest.mark.parametrize("name", ["topic", "header", "θέμα", "title"])
@pytest.mark.parametrize("cell", ["Lunch on Friday", "Hi", "明天开会"])
def test_train_names_ignored_column(write_table, tmp_path, name, cell):
    path = write_table(f"id,{name},subject,text,label\n1,{cell},Hi,see you there,ham\n")
    output = run_command("train", "--model", tmp_path / "model", path).stdout.decode()
    assert f"ignored columns of {path}: 2 ({name!r}); if one is the subject" in output


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        ("topic,text\nLunch,see you there\n", ["1 ('topic')"]),
        ("topic,text,label\nLunch,see you there,ham\n", ["1 ('topic')"]),
        ("id,heading,text,body_html,is_read,label\n1,Lunch,see you,<p>see you</p>,yes,ham\n", []),
        ("v1,v2,,\nham,see you, there,\n", []),
    ],
)
def test_ignored_columns_of_nested_table(write_table, data, expected):
    statistics = ReadStatistics()
    assert len(list(read(write_table(data).parent, "ham", statistics=statistics))) == 1
    assert list(statistics.ignored_columns.values()) == expected


@pytest.mark.parametrize(
    "message",
    [
        "From: a@b\nSubject: Hi\n\nclaim your\nprize",
        "Received: by x\r\n\tfor y\r\nSubject: Hi\r\n\r\nit's in C:\\new, café\r\n",
        'From a@b Thu Jan  1 00:00:00 2026\nSubject: Hi\nContent-Type: text/html\n\n<p class="a">prize',
        "Subject: Hi\nclaim your <b>prize</b>",
    ],
)
@pytest.mark.parametrize("other_fields", [{}, {"subject": "Hi"}])
def test_escaped_line_breaks_in_raw_message(write_table, message, other_fields):
    cells = [message, repr(message)[1:-1], json.dumps(message, ensure_ascii=False)[1:-1]]
    path = write_table(json.dumps([{"text": cell, **other_fields} for cell in cells]), "mail.json")
    mails = list(read(path))
    documents = build_documents(mails, ALL_FEATURES)
    assert [document.normalized_text for document in documents] == [documents[0].normalized_text] * 3
    assert [document.message_id for document in documents] == [compute_message_id(mail.raw) for mail in mails]


@pytest.mark.parametrize("text", ["see C:\\new\\notes", "From: a@b\nSubject: Hi\n\nprint('a\\n\\nb')"])
def test_backslashes_in_other_text_are_kept(text):
    assert unescape_message(text.encode()) is None
