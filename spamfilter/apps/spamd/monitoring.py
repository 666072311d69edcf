"""The server's log, on standard error, and its Prometheus metrics, which name no user and quote no mail."""

import asyncio
import os
from collections.abc import Awaitable, Callable
from contextlib import closing, suppress
from typing import Literal, NamedTuple

import prometheus_client as prometheus

from spamfilter.report.terminal import sanitize_text

# By documented name: the counter's label, the label values that are exported even at 0, and its help text.
COUNTERS = frozendict(
    verdicts=("verdict", ("ham", "unsure", "spam"), "Messages classified."),
    lessons=("result", ("ham", "spam", "forgotten", "unchanged"), "TELL requests handled."),
    refusals=("code", ("65", "69", "75", "76"), "Requests rejected."),
)
LATENCY_BUCKETS_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.25, 1.0, 10.0)
SCRAPE_TIMEOUT_SECONDS = 10
HTTP_HEADER = "HTTP/1.0 200 OK\r\nContent-Type: text/plain; version=0.0.4\r\nContent-Length: {}\r\n\r\n"


def write_log(line: str) -> None:
    """Write `line` unless it is empty. A write error is ignored, so that it stops no mail."""
    if line:
        with suppress(OSError):
            os.write(2, f"{sanitize_text(line)}\n".encode())


class CounterEvent(NamedTuple):
    counter_name: Literal["verdicts", "lessons", "refusals"]
    label_value: str


class Metrics:
    def __init__(self, check_readiness: Callable[[], Awaitable[bool]]) -> None:
        prometheus.disable_created_metrics()  # type: ignore[no-untyped-call]
        self.check_readiness = check_readiness
        self.registry = registry = prometheus.CollectorRegistry()
        self.counters: dict[tuple[str, str], prometheus.Counter] = {}
        for name, (label, values, help_text) in COUNTERS.items():
            counter = prometheus.Counter(f"spamfilter_{name}_total", help_text, [label], registry=registry)
            self.counters |= {(name, value): counter.labels(value) for value in values}
        self.latency = prometheus.Histogram(
            "spamfilter_answer_seconds",
            "Time from a request's last byte to its response.",
            buckets=LATENCY_BUCKETS_SECONDS,
            registry=registry,
        )
        self.readiness = prometheus.Gauge(
            "spamfilter_model_ready", "Whether the model can classify live mail.", registry=registry
        )

    def count_event(self, event: CounterEvent | None) -> None:
        if event:
            self.counters[event].inc()

    async def handle_scrape(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        """Serve the metrics for any HTTP request. The library's server uses threads, unsafe with fork."""
        with closing(writer), suppress(OSError, EOFError, asyncio.LimitOverrunError):
            await asyncio.wait_for(reader.readuntil(b"\r\n\r\n"), SCRAPE_TIMEOUT_SECONDS)
            self.readiness.set(await self.check_readiness())
            body = prometheus.generate_latest(self.registry)
            writer.write(HTTP_HEADER.format(len(body)).encode() + body)
