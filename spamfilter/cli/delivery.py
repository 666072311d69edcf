"""The `filter` command. It starts once for each delivered message, so it does not import typer."""

import sys
from contextlib import suppress

from spamfilter.cli.console import print_warning
from spamfilter.cli.inputs import create_filter
from spamfilter.errors import SpamfilterError
lazy from spamfilter.apps.delivery.pipeline import filter_stream
lazy from spamfilter.cli.options import ModelOption, UserOption
lazy from spamfilter.paths import get_default_model_path

EXIT_TEMPFAIL = 75  # a mail server keeps the message, where another status would bounce it


def filter_message(*, model: ModelOption = None, user: UserOption = None) -> None:
    """Pass one message through, adding X-Spam headers. For procmail, maildrop and Sieve.

    Example: spamfilter filter < message.eml
    """
    try:
        # An explicit model causes no notice on standard error, which some programs merge into the message.
        model = model or get_default_model_path()
        with (
            open(0, "rb", closefd=False) as source,
            open(1, "wb", closefd=False) as sink,  # not sys.stdout, whose last write would fail only at exit
        ):
            filter_stream(lambda: create_filter(model, workers=1), source, sink, user)
    except Exception as error:
        with suppress(Exception):  # standard error may be failing too
            print_warning(
                f"spamfilter: {error if isinstance(error, SpamfilterError | OSError) else repr(error)}"
            )
        sys.exit(EXIT_TEMPFAIL)


def parse_filter_arguments(arguments: list[str]) -> dict[str, str] | None:
    """Return the keyword arguments of `filter_message`, or None if typer must parse `arguments`.

    The signature defines the options. Other commands, help, errors and repeated options are left to typer.

    >>> parse_filter_arguments(["--model", "demo", "filter", "--user=ann"])
    {'model': 'demo', 'user': 'ann'}
    """
    parameter_names = {f"--{name}": name for name in filter_message.__kwdefaults__ or ()}
    options: dict[str, str] = {}
    has_command = False
    remaining = iter(arguments)
    for argument in remaining:
        if argument == "filter" and not has_command:
            has_command = True
            continue
        flag, separator, inline_value = argument.partition("=")
        name = parameter_names.pop(flag, None)
        value = inline_value if separator else next(remaining, None)
        if name is None or value is None or not (has_command or name == "model"):  # only --model is global
            return None
        options[name] = value
    return options if has_command else None
