"""Format the benchmarks' results as Markdown tables for the docs."""

from argparse import ArgumentParser, RawDescriptionHelpFormatter
from collections.abc import Iterable, Sequence

ROCA = "one_minus_roca_percent"


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print(f"\n| {' | '.join(header)} |\n|---|{'---:|' * (len(header) - 1)}")
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)


def format_pooled_rate(summaries: Sequence[dict], rate_name: str) -> str:
    """Pool the rate `rate_name` over the evaluation `summaries`, and format it with its count."""
    count = sum(summary[rate_name]["count"] for summary in summaries)
    total = sum(summary[rate_name]["of"] for summary in summaries)
    return f"{count / total:.2%} ({count:,})"


def format_rocas(rocas: Iterable[float]) -> list[str]:
    return [f"{roca:.3f}" for roca in rocas]


def create_parser(description: str, table_names: Iterable[str]) -> ArgumentParser:
    """Create a parser whose positional argument `tables` selects among `table_names`, by default all."""
    names = list(table_names)
    parser = ArgumentParser(description=description, formatter_class=RawDescriptionHelpFormatter)
    parser.add_argument(
        "tables", nargs="*", choices=names, default=names, metavar="TABLE", help="%(choices)s (default: all)"
    )
    return parser
