"""Shell and terminal behavior that Unix provides and that Windows leaves to the program."""

import errno
import os
import sys
from glob import glob

lazy from colorama import just_fix_windows_console


def configure_output() -> None:
    """Write UTF-8 to files and pipes, since the system's code page cannot encode most scripts."""
    for stream in (sys.stdout, sys.stderr):
        if not os.environ.get("PYTHONIOENCODING"):
            stream.reconfigure(encoding="utf-8")  # type: ignore[union-attr]
    if sys.stdout.isatty():
        just_fix_windows_console()  # or an older console prints ANSI escape sequences literally


def expand_arguments(arguments: list[str]) -> list[str]:
    """Expand `~` and wildcards in `arguments`. Typer would also expand variables, turning `$$$` into `$$`."""
    return [*_expand_wildcards(os.path.expanduser(argument)) for argument in arguments]  # noqa: PTH111


def _expand_wildcards(pattern: str) -> list[str]:
    if "*" not in pattern and "?" not in pattern:
        return [pattern]
    return sorted(glob(pattern.replace("[", "[[]"), recursive=True)) or [pattern]  # noqa: PTH207


def is_broken_pipe(error: OSError) -> bool:
    return error.errno == errno.EINVAL and not error.filename and not sys.stdout.isatty()
