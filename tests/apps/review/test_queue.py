"""The Review screen over HTTP, for sources and for the model alone."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from spamfilter import Filter, Mail
from tests.apps.review.support import build_newsletter, extract_text, parse_html
from tests.support import build_mails, generate_messages

OTHER_WORDS = "violin cello sonata rehearsal"


@pytest.fixture
def mails():
    newsletters = [build_newsletter(subject) for subject in ("spring", "summer", "autumn")]
    return [
        *newsletters,
        build_newsletter("concert", OTHER_WORDS),
        *build_mails(generate_messages(2, seed=1)),
    ]


@pytest.fixture
def client(open_client, small_model, mails):
    return open_client(small_model.path, mails)


def read_model_state(spam_filter, mails):
    samples = sorted(spam_filter.get_samples(), key=lambda sample: sample.message_id)
    return samples, list(spam_filter.classify_all(mails))


def test_answer_trains_a_correction_and_clears_similar_mail(client, small_model):
    keys = client.list_keys()
    assert list(keys) == ["spring", "summer", "autumn", "concert"]

    assert "Trained as ham" in client.answer(keys["spring"], "ham")["notice"]

    [sample] = small_model.learned(search="spring")
    assert (sample.label, sample.correction) == ("ham", True)
    next_message = parse_html(client.get("api/next", start=keys["summer"]))
    assert next_message.css_first("h1").text() == "concert"
    assert list(client.list_keys()) == ["concert"]
    assert list(client.list_keys("cleared")) == ["summer", "autumn"]
    assert list(client.list_keys("corrected")) == ["spring"]


def test_message_shows_given_verdict_and_disagreement(client):
    keys = client.list_keys()
    assert "disagrees" not in extract_text(client.get("api/message", key=keys["summer"]))
    client.answer(keys["spring"], "ham")
    text = extract_text(client.get("api/message", key=keys["summer"]))
    assert "Verdict unsure" in text
    assert "Today’s model disagrees: it says ham" in text


@pytest.mark.parametrize("user", [None, "ann"])
@pytest.mark.parametrize("label", ["ham", "spam"])
@pytest.mark.parametrize("earlier_state", ["absent", "presumed", "corrected"])
def test_undo_restores_the_earlier_state(open_client, small_model, mails, earlier_state, label, user):
    spam_filter = small_model.for_user(user)
    if earlier_state != "absent":
        mail = mails[0]._replace(label="spam", mailbox="Junk")
        spam_filter.learn_all([mail], sure=earlier_state == "corrected")
    expected = read_model_state(spam_filter, mails)
    client = open_client(small_model.path, mails, user)
    queue = client.list_keys()

    client.undo(client.answer(client.list_keys("all")["spring"], label))

    assert read_model_state(spam_filter, mails) == expected
    assert client.list_keys() == queue


def test_undo_reverts_answers_in_reverse_order(client, small_model):
    key = client.list_keys()["spring"]
    client.answer(key, "ham")
    result = client.undo(client.answer(key, "spam"))
    assert [sample.label for sample in small_model.learned(search="spring")] == ["ham"]
    assert client.undo(result)["undo_number"] is None
    assert not small_model.learned(search="spring")


def test_undo_keeps_a_later_correction(client, small_model, mails):
    result = client.answer(client.list_keys()["spring"], "ham")
    small_model.learn(mails[0], "spam")
    assert client.undo(result)["notice"].startswith("Not undone")
    assert [sample.label for sample in small_model.learned(search="spring")] == ["spam"]


def test_repeated_requests_apply_once(client, small_model):
    keys = client.list_keys()
    client.answer(keys["concert"], "spam")
    with ThreadPoolExecutor(4) as executor:
        first, *repeats = executor.map(client.answer, [keys["spring"]] * 4, ["ham"] * 4)
    assert repeats == [first] * 3

    client.undo(first)
    assert "no longer the last" in client.undo(first)["notice"]
    assert [sample.subject for sample in small_model.learned() if sample.correction] == ["concert"]


def test_queue_has_the_least_certain_spam_only(open_client, small_model):
    texts = [
        raw.partition(b"\n\n")[2].split() for label, raw in generate_messages(60, seed=2) if label == "spam"
    ]
    mails = [Mail(b"Subject: n%d\n\n" % index + b" ".join(words * 3)) for index, words in enumerate(texts)]
    mails.append(Mail(b"Subject: certain\n\n" + b" ".join(word for words in texts for word in words)))
    threshold = small_model.summary()["spam_odds"]
    spam = [verdict for verdict in small_model.classify_all(mails) if verdict.verdict == "spam"]
    spam.sort(key=lambda verdict: verdict.log_odds)
    expected = [verdict.subject for verdict in spam if verdict.probability < 1 - 1 / (4 * threshold + 1)]
    assert 0 < len(expected) < len(spam)

    subjects = open_client(small_model.path, mails).list_keys()

    assert [subject for subject in subjects if subject in {verdict.subject for verdict in spam}] == expected


def test_suspect_sample_can_be_relabeled_and_restored(open_client, tmp_path):
    mails = build_mails(generate_messages(200))
    mails[1] = mails[1]._replace(label="ham")
    with Filter(tmp_path / "model") as spam_filter:
        spam_filter.learn_all(mails)
        expected = read_model_state(spam_filter, mails)
        client = open_client(spam_filter.path)
        [(subject, key)] = client.list_keys().items()
        assert subject.endswith(" 0-1")
        assert "It was trained as ham" in extract_text(client.get("api/next"))

        result = client.answer(key, "spam")
        assert spam_filter.learned([spam_filter.compute_message_id(mails[1])])[0].label == "spam"
        assert "Nothing needs an answer" in extract_text(client.get("api/next"))

        client.undo(result)
        assert read_model_state(spam_filter, mails) == expected


def test_search_and_filters_reach_all_mail(client):
    assert len(client.list_keys("all")) == 6
    assert len(client.list_keys("all", limit=2)) == 2
    assert list(client.list_keys("all", query="VIOLIN@ conc")) == ["concert"]
    assert [len(client.list_keys(view)) for view in ("ham", "unsure", "spam")] == [1, 4, 1]
    assert len(client.list_keys("samples", query="0-199")) == 1


def test_user_sees_only_own_samples(open_client, small_model):
    small_model.for_user("ann").learn(build_newsletter("private"), "ham")
    small_model.for_user("bob").learn(build_newsletter("concert", OTHER_WORDS), "ham")
    key = open_client(small_model.path, user="ann").list_keys("samples")["private"]
    client = open_client(small_model.path, user="bob")
    assert "private" not in client.list_keys("samples")
    client.get("api/message", 409, key=key)
    assert "tulip" not in [row.text() for row in parse_html(client.get("api/words", query="tul")).css("bdi")]


def test_read_only_model_rejects_an_answer_and_keeps_the_item(open_client):
    client = open_client("demo", [build_newsletter("zzqq", "zzqqx zzqqy")])
    keys = client.list_keys()
    assert "read-only" in client.post("api/answer", 409, json={"key": keys["zzqq"], "label": "ham"}).text
    assert client.list_keys() == keys


def test_invalid_requests_name_the_field(client):
    assert "label" in client.post("api/answer", 400, json={"key": "0", "label": "maybe"}).text
    assert "no longer" in client.post("api/answer", 409, json={"key": "missing", "label": "ham"}).text
    assert "'nothing'" in client.get("api/items", 400, view="nothing").text
