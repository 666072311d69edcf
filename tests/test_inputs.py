import email
import email.policy
from email.message import EmailMessage

import numpy as np
import pandas
import pytest

from spamfilter import Filter, Mail, SpamfilterError, read
from tests.support import generate_messages, write_mbox

RAW_MESSAGE = f"From: Zoë <zoe@example.org>\nSubject: {'cash ' * 30}café\n\nA prize for Zoë\n"


@pytest.mark.parametrize("policy", [email.policy.compat32, email.policy.default, email.policy.SMTP])
def test_parsed_message_equals_its_raw_bytes(small_model, policy):
    message = email.message_from_bytes(RAW_MESSAGE.encode(), policy=policy)
    assert small_model.classify(message) == small_model.classify(RAW_MESSAGE)
    assert list(small_model.classify_all([message])) == [small_model.classify(RAW_MESSAGE)]


@pytest.mark.parametrize("policy", [email.policy.compat32, email.policy.default])
def test_message_parsed_from_text_keeps_its_characters(small_model, policy):
    verdict = small_model.classify(email.message_from_string(RAW_MESSAGE, policy=policy))
    expected = small_model.classify(RAW_MESSAGE)
    assert (verdict.subject, verdict.log_odds) == (expected.subject, expected.log_odds)


def test_composed_message_is_one_message(small_model):
    message = EmailMessage()
    message["Subject"] = "Café"
    message.set_content("A cash prize for Zoë", cte="base64")
    assert "cash" in [clue.token for clue in small_model.explain(message).clues]
    assert small_model.learn(message, True).spam == 1
    assert small_model.forget(message)
    with pytest.raises(TypeError, match="got one EmailMessage"):
        small_model.classify_all(message)


@pytest.mark.parametrize("dtype", [object, "str", "string"])
def test_series_and_single_column_give_one_verdict_per_row(small_model, dtype):
    series = pandas.Series(["cash prize", None, "lunch"], index=[9, 3, 3], dtype=dtype, name="text")
    expected = [small_model.classify(text) for text in ("cash prize", "", "lunch")]
    assert list(small_model.classify_all(series)) == expected
    assert list(small_model.classify_all(series.to_frame())) == expected


def test_dataframe_of_several_columns_gets_an_error_with_the_remedy(small_model):
    frame = pandas.DataFrame({"text": ["cash"], "label": ["spam"]})
    with pytest.raises(SpamfilterError, match=r"'text', 'label'.*select one"):
        small_model.classify_all(frame)
    with pytest.raises(TypeError, match=r"zip\(frame"):
        small_model.learn_all(frame)
    with pytest.raises(SpamfilterError, match="got a dict"):
        small_model.classify_all(frame.to_dict())


@pytest.mark.parametrize("labels", [[0, 1], [False, True], np.array([False, True]), np.arange(2.0)])
def test_numeric_and_boolean_labels_mean_ham_and_spam(labels):
    with Filter(":memory:") as model:
        model.learn_all([("lunch", labels[0]), Mail(b"cash", label=labels[1])])
        ids = [model.compute_message_id(text) for text in ("lunch", "cash")]
        assert model.get_labels() == dict(zip(ids, ["ham", "spam"], strict=True))
        assert model.relabel(ids, labels[1]).moved == 1


@pytest.mark.parametrize("label", [2, -1, 0.5, None, np.nan, pandas.NA, "1", ["spam"]], ids=repr)
def test_other_labels_are_rejected(small_model, label):
    with pytest.raises(SpamfilterError, match="label must be"):
        small_model.learn("cash", label)


def test_calls_accept_the_keywords_of_the_released_manual(tmp_path):
    for label in ("ham", "spam"):
        messages = [raw for raw_label, raw in generate_messages(20) if raw_label == label]
        write_mbox(tmp_path / f"{label}.mbox", messages)
    options = {"method": "weighted", "alpha": 1, "cost": 9, "ledger_mb": 1, "create": True, "workers": 1}
    with Filter(model=tmp_path / "model.sqlite", user=None, weigh_later=True, **options) as model:
        assert model.learn_all(mails=read(source=tmp_path / "ham.mbox", label="ham"), sure=False).ham == 10
        assert model.learn_all(read(tmp_path / "spam.mbox", corpus=True)).spam == 10
        assert model.weigh()
        result = model.learn(message="cash zebra", label="spam")
        assert (result.ham, result.spam, result.moved, result.known, result.left) == (0, 1, 0, 0, 0)
        assert (result.refused, result.doubts) == ((), 0)
        verdict = model.classify(message="cash zebra", prior=0.5, live=True)
        assert [verdict.id] == [verdict.id for verdict in model.classify_all(messages=["cash zebra"])]
        assert len(model.learned(ids=[verdict.id], doubts=False, search="zebra")) == 1
        explanation = model.explain(message="cash zebra", prior=0.5, without=["cash"], precedents=1, most=1)
        assert explanation.omission.real.log_odds == verdict.log_odds
        assert (explanation.prior_odds, explanation.learned, explanation.decisive) == (1, "spam", [])
        assert len(explanation.reasons) == len(explanation.clues) == len(explanation.precedents) == 1
        assert [word.token for word in model.words("cash", "zebra")] == ["cash", "zebra"]
        assert len(model.top_words(n=2)) == 4
        assert len(model.table()) == len(model.vocabulary()["token"])
        assert len(model.examples(token="zebra")) == 1
        assert model.relabel(ids=[verdict.id], label="ham", sure=True).moved == 1
        assert model.forget_ids(ids=[verdict.id]) == {verdict.id}
        assert not model.forget(message="cash zebra")
        model.note_sent(mails=["To: ann@example.org\nFrom: me@example.org\n\nHello"])
        model.for_user(name="ann").learn("zebra", "ham")
        assert len(model.users()) == model.remove_user(name="ann") == 1
        model.follow()
        model.copy_to(path=tmp_path / "copy.sqlite")
        model.export(path=tmp_path / "export.jsonl")
        with Filter(tmp_path / "copy.sqlite") as copy, (tmp_path / "export.jsonl").open("rb") as file:
            imported = Filter(":memory:")
            imported.import_(binary_file=file)
            assert copy.classify("cash") == imported.classify("cash") == model.classify("cash")
            assert copy.summary() == copy.info()
