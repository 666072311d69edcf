"""The command line's entry point. Imports are lazy, so that a command loads only what it uses."""

import atexit
import gc
import os
import re
import sys
from itertools import pairwise

from spamfilter.cli.console import print_warning
from spamfilter.cli.delivery import filter_message, parse_filter_arguments
from spamfilter.errors import SettingError, SpamfilterError
lazy from spamfilter.cli import windows
lazy from spamfilter.cli.application import app

IS_WINDOWS = sys.platform == "win32"
EXIT_FAILURE, EXIT_USAGE, EXIT_INTERRUPTED = 1, 2, 130


def main() -> None:
    _tune_process()
    _configure_streams()
    arguments = windows.expand_arguments(sys.argv[1:]) if IS_WINDOWS else sys.argv[1:]
    try:
        try:
            _run_command(arguments)
        finally:
            sys.stdout.flush()
    except KeyboardInterrupt:
        sys.exit(EXIT_INTERRUPTED)
    except SpamfilterError as error:
        print_warning(f"spamfilter: {error}")
        sys.exit(EXIT_USAGE if isinstance(error, SettingError) else EXIT_FAILURE)
    except OSError as error:
        _report_os_error(error)
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # or Python would retry the failed write at exit
        sys.exit(EXIT_FAILURE)


def _run_command(arguments: list[str]) -> None:
    _reject_misplaced_url(arguments)
    if (filter_options := parse_filter_arguments(arguments)) is not None:
        filter_message(**filter_options)
    else:
        app(arguments)


def _tune_process() -> None:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its threads are unused, and slow to start
    sys.setswitchinterval(0.0005)  # threads that feed the workers must get the GIL promptly
    gc.set_threshold(100_000)  # parsing mail allocates many objects and few cycles
    atexit.register(gc.freeze)  # skips the collection at exit
    bytes(30 * 2**20)  # freeing a block this large raises glibc's mmap threshold, which avoids page faults


def _configure_streams() -> None:
    """Reopen closed streams on the null device, so that no file opened later receives their output."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            access = os.O_WRONLY if name == "stderr" else os.O_RDONLY  # writing a result must still fail
            setattr(sys, name, os.fdopen(os.open(os.devnull, access), mode))
    if IS_WINDOWS:
        windows.configure_output()
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="replace")  # type: ignore[union-attr]


def _reject_misplaced_url(arguments: list[str]) -> None:
    """Reject a database URL outside --model, since any other error would quote it with its password."""
    for previous, argument in pairwise(["", *arguments]):
        if previous != "--model" and re.match(r"(?!--model=)(--[\w-]+=)?postgres(ql)?://", argument):
            raise SettingError("a database is named with --model, as in --model postgresql://HOST/DATABASE")


def _report_os_error(error: OSError) -> None:
    """Print `error`, unless it is a pipe that a reader such as `head` has closed."""
    if isinstance(error, BrokenPipeError) or (IS_WINDOWS and windows.is_broken_pipe(error)):
        return
    print_warning(f"spamfilter: {f'{error.filename}: {error.strerror}' if error.filename else error}")
