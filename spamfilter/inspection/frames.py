"""Conversion of results to pandas DataFrames."""

from collections.abc import Iterable
from typing import Any

import numpy as np
lazy import pandas


def to_frame(results: Iterable[Any]) -> pandas.DataFrame:
    """Return a row for each verdict, reason, clue, precedent or word in `results`.

    Results that have a `log_factor` also get the column `factor`.
    """
    results = list(results)
    records = [result.to_dict() if hasattr(result, "to_dict") else result._asdict() for result in results]
    frame = pandas.DataFrame(records)
    if results and hasattr(results[0], "log_factor"):
        frame["log_factor"] = [result.log_factor for result in results]
        with np.errstate(over="ignore"):
            frame["factor"] = np.exp(frame["log_factor"])
    return frame
