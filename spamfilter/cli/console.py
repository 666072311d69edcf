"""Output that commands share: warnings, JSON, files and progress bars."""

import sys
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack
from typing import Any
lazy import json

lazy from rich.console import Console
lazy from rich.progress import BarColumn, Progress, TimeElapsedColumn

lazy from spamfilter.atomic_file import open_output
lazy from spamfilter.report.terminal import sanitize_text

REDRAW_INTERVAL_SECONDS = 0.15


def print_warning(text: str) -> None:
    print(sanitize_text(text), file=sys.stderr, flush=True)


def print_json(records: Iterable[Mapping[str, Any]]) -> None:
    sys.stdout.writelines(json.dumps(record) + "\n" for record in records)


def write_output(path: str, text: str) -> None:
    with open_output(path) as file:
        file.write(text)


def track_progress[T](items: Iterable[T], description: str, total: int | None = None) -> Iterator[T]:
    """Yield `items`. On a terminal, show a progress bar once they take longer than one redraw interval."""
    if not sys.stderr.isatty():
        yield from items
        return
    with ExitStack() as stack:
        progress_bar, redraw_time = None, time.monotonic() + REDRAW_INTERVAL_SECONDS
        for completed_count, item in enumerate(items):
            if completed_count and time.monotonic() > redraw_time:
                if progress_bar is None:
                    progress_bar = stack.enter_context(create_progress_bar("messages"))
                    task_id = progress_bar.add_task(description, total=total)
                progress_bar.update(task_id, completed=completed_count, refresh=True)
                redraw_time = time.monotonic() + REDRAW_INTERVAL_SECONDS
            yield item


def create_progress_bar(unit: str) -> Progress:
    """Create a bar that its caller redraws, since a refresh thread is unsafe when workers are forked."""
    columns = ("{task.description}", BarColumn(), "{task.completed:,.0f} " + unit, TimeElapsedColumn())
    return Progress(
        *columns, console=Console(stderr=True), transient=True, auto_refresh=False, redirect_stdout=False
    )
