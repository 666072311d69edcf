"""The HTML page of an evaluation. A chart is a list of polylines, which the template draws as SVG."""

import math
from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from spamfilter.bayes.formulas import Floats
from spamfilter.classification import HAM_THRESHOLD_ODDS
from spamfilter.evaluation.metrics import CALIBRATION_BIN_COUNT, Outcome, split_log_odds
from spamfilter.evaluation.protocols import EvaluationResult
from spamfilter.report import evaluation
from spamfilter.report.html import render_template

CHART_WIDTH, CHART_HEIGHT = 400, 260  # SVG user units
LOGIT_TICKS = (0.0001, 0.001, 0.01, 0.1, 0.5, 0.9)
HISTOGRAM_BIN_COUNT = 60
LEARNING_CURVE_POINT_COUNT = 12


class Axis(NamedTuple):
    title: str
    ticks: dict[float, str]  # the first and the last are the axis limits

    def scale_values(self, values: ArrayLike, length: int) -> Floats:
        return np.round(np.interp(np.asarray(values), [min(self.ticks), max(self.ticks)], [0, length]), 1)


class Polyline(NamedTuple):
    css_class: str
    x: ArrayLike
    y: ArrayLike


class Chart(NamedTuple):
    title: str
    note: str
    x_axis: Axis
    y_axis: Axis
    lines: list[Polyline]
    captions: tuple[tuple[float, str], ...] = ()  # x and text, drawn above the chart

    def compute_points(self, line: Polyline) -> list[tuple[float, float]]:
        """Return the SVG coordinates of `line`, without consecutive duplicates."""
        x_values = self.x_axis.scale_values(line.x, CHART_WIDTH).tolist()
        y_values = self.y_axis.scale_values(line.y, -CHART_HEIGHT).tolist()
        return [point for point, _ in groupby(zip(x_values, y_values, strict=True))]


def render_evaluation_page(result: EvaluationResult) -> str:
    ham_scores, spam_scores = split_log_odds(result.outcomes)
    charts = [
        _build_roc_chart(ham_scores, spam_scores),
        _build_histogram(ham_scores, spam_scores, result.settings.cost),
        _build_calibration_chart(result),
    ]
    if result.is_prequential:
        charts.append(_build_learning_curve(result.outcomes))
    return render_template(
        "evaluation.html",
        configuration=evaluation.describe_configuration(result),
        rate_rows=evaluation.build_rate_rows(result),
        confusion_rows=evaluation.build_confusion_rows(result),
        metric_rows=evaluation.build_metric_rows(result),
        error_rows=evaluation.build_error_rows(result),
        charts=charts,
        width=CHART_WIDTH,
        height=CHART_HEIGHT,
    )


def _compute_logit(rates: ArrayLike) -> Floats:
    clipped = np.clip(np.asarray(rates, float), 1e-9, 1 - 1e-9)
    return np.asarray(np.log(clipped / (1 - clipped)))


def _build_logit_axis(title: str) -> Axis:
    return Axis(title, {float(_compute_logit(rate)): f"{100 * rate:g}%" for rate in LOGIT_TICKS})


def _build_linear_axis(title: str, max_value: float, unit: str = "") -> Axis:
    """Return an axis from 0 to a round number of at least `max_value`, in at most five steps."""
    power = 10 ** math.floor(math.log10(max(max_value, 5) / 5))
    step = next(power * factor for factor in (1, 2, 5, 10) if 5 * power * factor >= max_value)
    step_count = max(math.ceil(max_value / step), 1)
    return Axis(title, {index * step: f"{index * step:,}{unit}" for index in range(step_count + 1)})


def _build_roc_chart(ham_scores: Floats, spam_scores: Floats) -> Chart:
    thresholds = np.unique(np.concatenate([ham_scores, spam_scores]))
    false_positive_rates = 1 - np.searchsorted(ham_scores, thresholds) / len(ham_scores)
    false_negative_rates = np.searchsorted(spam_scores, thresholds) / len(spam_scores)
    note = "The error rates at each possible threshold, on logit axes. Nearer the bottom left is better."
    line = Polyline("line", _compute_logit(false_positive_rates), _compute_logit(false_negative_rates))
    return Chart("ROC curve", note, _build_logit_axis("ham lost"), _build_logit_axis("spam missed"), [line])


def _build_histogram(ham_scores: Floats, spam_scores: Floats, cost: float) -> Chart:
    max_magnitude = max(np.quantile(np.abs(np.concatenate([ham_scores, spam_scores])), 0.95), 5)
    decades_per_tick = math.ceil(max_magnitude / math.log(10) / 2)
    exponents = [index * decades_per_tick for index in range(-2, 3)]
    ticks = {exponent * math.log(10): f"1e{exponent}" if exponent else "even" for exponent in exponents}
    edges = np.linspace(min(ticks), max(ticks), HISTOGRAM_BIN_COUNT + 1)
    histograms = [
        np.histogram(scores.clip(edges[0], edges[-1]), edges)[0] for scores in (ham_scores, spam_scores)
    ]
    y_axis = _build_linear_axis("messages", int(np.max(histograms)))
    lines = [
        Polyline(f"area {label}", np.repeat(edges, 2), [0, *np.repeat(counts, 2), 0])
        for label, counts in zip(("ham", "spam"), histograms, strict=True)
    ]
    for threshold_odds in (HAM_THRESHOLD_ODDS, cost):
        lines.append(Polyline("guide", [math.log(threshold_odds)] * 2, [0, max(y_axis.ticks)]))
    note = "Ham is blue and spam is red. Between the dashed thresholds, the verdict is unsure."
    return Chart("Scores", note, Axis("odds of spam", ticks), y_axis, lines)


def _build_calibration_chart(result: EvaluationResult) -> Chart:
    """Plot the bins as separate points: the middle ones are so small that a line would be mostly noise."""
    lines, captions = [Polyline("guide", [0, 100], [0, 100])], {}
    for record in result.summary["calibration"]:
        predicted = 100 * record["predicted"]
        lines.append(Polyline("whisker", [predicted, predicted], [100 * record["low"], 100 * record["high"]]))
        lines.append(Polyline("dots", [predicted], [100 * record["observed"]]))
        bin_index = min(int(record["predicted"] * CALIBRATION_BIN_COUNT), CALIBRATION_BIN_COUNT - 1)
        captions[(bin_index + 0.5) * 100 / CALIBRATION_BIN_COUNT] = _abbreviate_count(record["messages"])
    note = (
        "A dot for each tenth of probability, with its 95% interval; above it, the number of messages."
        " Where an interval crosses the dashed line, the probabilities are consistent with the outcomes."
    )
    x_axis = _build_linear_axis("predicted probability", 100, "%")
    y_axis = _build_linear_axis("observed spam rate", 100, "%")
    return Chart("Calibration", note, x_axis, y_axis, lines, tuple(captions.items()))


def _abbreviate_count(count: int) -> str:
    """Format `count` in four characters, which is the width of a bin."""
    if count < 10_000:
        return str(count)
    return f"{count // 1000}k" if count < 10**6 else f"{count // 10**6}M"


def _build_learning_curve(outcomes: Sequence[Outcome]) -> Chart:
    fractions = np.linspace(0, 1, LEARNING_CURVE_POINT_COUNT + 1) ** 2
    offsets = np.unique(np.ceil(len(outcomes) * fractions)).astype(int)
    error_counts = np.add.reduceat([float(outcome.margin < 0) for outcome in outcomes], offsets[:-1])
    line = Polyline("line dots", offsets[1:], _compute_logit(error_counts / np.diff(offsets)))
    note = "The fraction of messages on the wrong side of even odds, in each interval of the mail."
    x_axis, y_axis = _build_linear_axis("messages learned", len(outcomes)), _build_logit_axis("error rate")
    return Chart("Learning curve", note, x_axis, y_axis, [line])
