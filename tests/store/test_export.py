import io
import json
from collections import defaultdict
from compression import gzip, zstd

import numpy as np
import pytest

from spamfilter import Filter, SpamfilterError
from spamfilter.inspection.document_frequency import decode_tokens
from spamfilter.model.metadata import ModelMetadata
from spamfilter.model.samples import SampleKey, TrainingSample
from spamfilter.model.storage import ModelSnapshot
from spamfilter.store import export
from spamfilter.store.schema import FORMAT_VERSION
from spamfilter.tokens import matrix
from spamfilter.tokens.tokenizer import compute_keys, tokenize
from tests.store.support import RELEASED_DIRECTORY
from tests.support import build_mails, generate_messages, run_command


def edit_line(lines, index, **changes):
    return [*lines[:index], json.dumps(json.loads(lines[index]) | changes), *lines[index + 1 :]]


@pytest.mark.parametrize("method", ["weighted", "textbook", "demo"])
def test_export_round_trips(method, tmp_path):
    original, imported = Filter("demo"), Filter(tmp_path / "imported")
    mails = build_mails([*generate_messages(20, seed=2), ("spam", '免费 "quoted" \\ \u2028 é'.encode())])
    if method != "demo":
        original = Filter(tmp_path / "model", method=method, alpha=0.5, cost=9)
        original.learn_all(build_mails(generate_messages(150)))
        original.learn_all(mails[-3:])
    original.export(tmp_path / "export")
    data = (tmp_path / "export").read_bytes()
    imported.import_(io.BytesIO("\ufeff".encode() + data.replace(b"\n", b"\r\n\r\n")))
    assert list(imported.classify_all(mails)) == list(original.classify_all(mails))
    assert imported.table().equals(original.table())
    assert (imported.metadata, imported.get_samples()) == (original.metadata, original.get_samples())


def test_import_is_independent_of_line_order_and_chunk_size(small_model, tmp_path, monkeypatch):
    monkeypatch.setattr(export, "READ_CHUNK_BYTES", 500)
    monkeypatch.setattr(export, "TOKENS_PER_CHUNK", 70)
    small_model.export(tmp_path / "export")
    header, *lines = (tmp_path / "export").read_bytes().splitlines(keepends=True)
    lines.sort(key=lambda line: line.startswith(b'{"id"') or len(line) % 2 * 2)
    imported = Filter(tmp_path / "imported")
    imported.import_(io.BytesIO(b"".join([header, *lines])))
    assert imported.table().equals(small_model.table())
    assert imported.get_samples() == small_model.get_samples()


@pytest.mark.parametrize("method", ["weighted", "textbook"])
def test_document_frequencies_ignore_sample_weights(method, tmp_path, monkeypatch):
    monkeypatch.setattr(matrix, "BATCH_BYTES", 2000)
    spam_filter = Filter(tmp_path / "model", method=method, workers=2)
    spam_filter.learn_all(build_mails(generate_messages(400)))
    expected = defaultdict(lambda: [0, 0])
    for sample in spam_filter.get_samples():
        occurrences = tokenize([sample.normalized_text], spam_filter.metadata.method.feature_set)
        for token in set(occurrences.decode_tokens(np.arange(len(occurrences.keys)))):
            expected[token][sample.label] += 1
    spam_filter.export(tmp_path / "export")
    records = map(json.loads, (tmp_path / "export").read_bytes().splitlines())
    exported = {record["token"]: record["messages"] for record in records if "token" in record}
    assert len(exported) == spam_filter.metadata.totals.vocabulary_size
    assert exported == {token: expected[token] for token in exported}
    for word in [
        *spam_filter.top_words(),
        *spam_filter.words("cash"),
        *spam_filter.words("cash", "from:org"),
    ]:
        assert [word.ham_messages, word.spam_messages] == expected[word.token]


def test_token_of_zero_weight_sample_is_decoded():
    """In a user's view, such a token may have its count from another user's mail."""
    samples = [
        TrainingSample(SampleKey("a"), 0, weight=0, normalized_text=b"\trare"),
        TrainingSample(SampleKey("b"), 1, weight=9, normalized_text=b"\tcash"),
    ]
    keys = np.sort(compute_keys(["rare", "cash"]))
    assert sorted(decode_tokens(ModelSnapshot(ModelMetadata(), samples=samples), keys)) == ["cash", "rare"]


def test_document_frequency_above_message_count_is_rejected(tmp_path):
    Filter("demo").export(tmp_path / "export")
    lines = edit_line((tmp_path / "export").read_bytes().decode().split("\n"), 1, messages=[10**6, 0])
    with pytest.raises(SpamfilterError, match="more messages"):
        Filter(tmp_path / "imported").import_(io.BytesIO("\n".join(lines).encode()))


@pytest.mark.parametrize(
    ("edit", "expected_message"),
    [
        (lambda lines: [], "not a valid"),
        (lambda lines: lines[:-1], "lines are missing"),
        (lambda lines: [lines[0], *lines[2:]], "lines are missing"),
        (lambda lines: edit_line(lines, 0, version=FORMAT_VERSION + 1), "newer"),
        (lambda lines: edit_line(lines, 0, version=0), "version must be at least 1, got 0"),
        (lambda lines: edit_line(lines, 0, error_rates=[0, 2]), r"> 0.0.*error_rates"),
        (lambda lines: edit_line(lines, 0, weighed=[1]), "weighed must be"),
        (lambda lines: edit_line(lines, 1, weight=-1), r">= 0.*weight"),
        (lambda lines: edit_line(lines, 1, label="eggs"), "eggs.*label"),
        (lambda lines: edit_line(lines, 1, weight=1), "do not agree"),
        (lambda lines: edit_line(lines, 300, counts=[9, 9]), "do not agree"),
        (lambda lines: edit_line(lines, 300, counts=[9]), "not a valid"),
        (lambda lines: edit_line(lines, 300, counts=[2**64, 0]), "not a valid"),
        (lambda lines: edit_line(lines, 300, token="unheard of"), "do not agree"),
        (lambda lines: edit_line(lines, 300, token=""), "do not agree"),
        (lambda lines: edit_line(lines, 1, subject="\ud800"), "not a valid"),
        (lambda lines: [*lines, "[]"], "not a valid"),
        (lambda lines: [*lines, '{"contacts": {"-1": 1}}'], "not a valid"),
    ],
)
def test_invalid_export_leaves_model_unchanged(edit, expected_message, small_model, tmp_path):
    small_model.export(tmp_path / "export")
    original_table, lines = small_model.table(), (tmp_path / "export").read_text().splitlines()
    with pytest.raises(SpamfilterError, match=expected_message):
        small_model.import_(io.BytesIO("\n".join(edit(lines)).encode()), replace=True)
    assert small_model.table().equals(original_table)


@pytest.fixture(scope="module")
def scoped_records():
    """The records of an export that has a public corpus, a site and users."""
    return list(map(json.loads, (RELEASED_DIRECTORY / "format-3-users.jsonl").read_bytes().splitlines()))


@pytest.mark.parametrize(
    ("selector", "changes", "expected_message"),
    [
        ("mask", {"mask": "AQ=="}, "do not agree"),
        ("mask", {"mask": "?"}, "base64.*mask"),
        ("own_weight", {"own_weight": 1}, "samples and scope line of user .* do not agree"),
        ("own_weight", {"own_weight": 2**31}, "own_weight"),
        ("public", {"own_weight": 1}, "own_weight must be 0 .* got 1"),
        ("public", {"user": "ann"}, "a public sample has no user"),
        ("public", {"correction": True}, "a public sample has no user and is no correction"),
        ("user", {"user": "PUBLIC"}, "user must be 'public', got 'PUBLIC'"),
        ("user", {"user": " "}, "blank"),
        ("id", {"learned_at": 2**62}, "learned_at"),
        ("id", {"date": 2**62}, "date"),
        ("id", {"trust": 1.5}, "trust"),
        ("scope", None, "lines are missing.* scope lines"),
        ("scope", {"scope": "nobody"}, "lines are missing.* scope lines"),
        ("scope", {"metadata": {"public_credibility": 0}}, "public_credibility"),
        ("scope", {"totals": {"vocabulary": -1}}, "scope line of user .* do not agree"),
        ("format", {"settings": {"site_user": "Ann"}}, "site_user must be 'ann', got 'Ann'"),
    ],
)
def test_edited_scopes_are_rejected(selector, changes, expected_message, scoped_records):
    """Apply `changes` to the first record that has a value under `selector`. None removes the record."""
    records, is_header = list(scoped_records), selector == "format"
    index = next(
        index for index, record in enumerate(records) if record.get(selector) and (index or is_header)
    )
    records[index : index + 1] = [records[index] | changes] if changes else []
    with pytest.raises(SpamfilterError, match=expected_message):
        Filter(":memory:").import_(io.BytesIO("\n".join(map(json.dumps, records)).encode()))


def test_overwriting_a_model_requires_replace_option(small_model, tmp_path):
    model_option = "--model", small_model.path
    run_command("export", tmp_path / "export", "--model", "demo")
    assert b"--replace" in run_command("import", tmp_path / "export", *model_option, status=1).stderr
    assert b"is a model" in run_command("export", small_model.path, *model_option, status=1).stderr
    assert small_model.metadata.totals.message_counts == [100, 100]
    run_command("import", tmp_path / "export", *model_option, "--replace")
    assert small_model.metadata == Filter("demo").metadata


@pytest.mark.parametrize(("suffix", "codec"), [("gz", gzip), ("zst", zstd)])
def test_export_is_compressed_by_suffix_and_decompressed_by_content(suffix, codec, small_model, tmp_path):
    run_command("export", tmp_path / f"model.jsonl.{suffix}", "--model", small_model.path)
    compressed = (tmp_path / f"model.jsonl.{suffix}").read_bytes()
    assert codec.decompress(compressed) == run_command("export", "-", "--model", small_model.path).stdout
    run_command("import", "-", "--model", tmp_path / "imported", stdin=compressed)
    assert Filter(tmp_path / "imported").get_samples() == small_model.get_samples()
    result = run_command("import", "-", "--model", tmp_path / "other", stdin=compressed[:-99], status=1)
    assert b"data is truncated" in result.stderr
