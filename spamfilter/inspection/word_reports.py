"""Interactive queries of the vocabulary. Unlike `vocabulary`, they count no document frequencies."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from spamfilter.inspection.queries import Term, parse_query
from spamfilter.inspection.smoothing import compute_log_ratios, override_alpha
from spamfilter.model.metadata import ModelMetadata
from spamfilter.model.samples import TrainingSample
from spamfilter.model.storage import ModelReader
from spamfilter.model.view import UserView
from spamfilter.tokens.tokenizer import MAX_WORD_BYTES, compute_keys, split_words

MAX_COMPLETIONS = 300  # distinct words that a search looks up
MAX_SEARCH_MATCHES = 50_000  # occurrences, after which a search stops reading samples


class WordReport(NamedTuple):
    token: str
    ham_count: float
    spam_count: float
    ratio: float  # 1 for a token without a count
    alpha: float
    metadata: ModelMetadata
    examples: Sequence[TrainingSample] = ()

    @property
    def is_known(self) -> bool:
        return bool(self.ham_count or self.spam_count)


def resolve_query(model: ModelReader, query: str, alpha: float | None = None) -> list[list[WordReport]]:
    """Return, for each word of `query`, its known tokens: the default one, then the others, strongest first.

    A word without a known token gets its default one.
    """
    terms = parse_query(query, model.metadata.method.feature_set)
    if query not in terms[0] and _build_reports(model, [query], alpha)[0].is_known:
        terms = [[query]]  # a token as an explanation shows it, such as ". com"
    groups = []
    for term in terms:
        default, *others = _build_reports(model, term, alpha)
        known = [default] * default.is_known + _rank_known(others)
        groups.append(known or [default])
    return groups


def search_words(view: UserView, text: str, max_count: int) -> list[WordReport]:
    """Return the `max_count` strongest tokens, in any field, of the words that start with `text`."""
    feature_set = view.metadata.method.feature_set
    words = split_words(feature_set.normalize(text))
    queries = [text, *(_complete_word(view, words[0]) if len(words) == 1 else ())]
    terms: list[Term] = [term for query in queries for term in parse_query(query, feature_set)]
    tokens = list(dict.fromkeys(chain.from_iterable(terms)))
    return _rank_known(_build_reports(view, tokens, None))[:max_count]


def _complete_word(view: UserView, prefix: str) -> list[str]:
    """Return the most frequent words that start with `prefix` in the samples of `view`."""
    if view.metadata.is_read_only:
        frequencies = view.read_snapshot().document_frequencies
        stored = Counter({token: ham + spam for token, ham, spam in frequencies if token.startswith(prefix)})
        return [word for word, _ in stored.most_common(MAX_COMPLETIONS)]
    literal, letter = re.escape(prefix.encode()), rb"[a-z0-9\x80-\xff]"
    # The literal comes first, so that the search can skip to it.
    pattern = re.compile(b"%s(?<!%s%s)%s{0,%d}" % (literal, letter, literal, letter, MAX_WORD_BYTES))
    matches: list[bytes] = []
    for sample in view.get_samples():
        if (sample.weight or sample.user_weight) and len(matches) < MAX_SEARCH_MATCHES:
            matches += pattern.findall(sample.normalized_text)
    return [word.decode(errors="replace") for word, _ in Counter(matches).most_common(MAX_COMPLETIONS)]


def _build_reports(model: ModelReader, tokens: Sequence[str], alpha: float | None) -> list[WordReport]:
    keys, rows = np.unique(compute_keys([token.replace("\n", " ") for token in tokens]), return_inverse=True)
    metadata, counts = model.get_counts(keys)
    classifier = override_alpha(metadata.build_classifier(counts), metadata, alpha)
    ratios = np.exp(compute_log_ratios(classifier))[rows].tolist()
    scaled_counts = (counts[rows] / metadata.method.weight_scale).tolist()
    alpha = metadata.settings.alpha if alpha is None else alpha
    return [
        WordReport(token, ham_count, spam_count, ratio, alpha, metadata)
        for token, (ham_count, spam_count), ratio in zip(tokens, scaled_counts, ratios, strict=True)
    ]


def _rank_known(reports: Sequence[WordReport]) -> list[WordReport]:
    known = [report for report in reports if report.is_known]
    return sorted(known, key=lambda report: report.ratio and min(report.ratio, 1 / report.ratio))
