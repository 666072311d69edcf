"""Shell syntax for the commands that messages suggest to the user."""

import re
import shlex
import sys

END_OF_INPUT_KEYS = "Ctrl-Z and Enter" if sys.platform == "win32" else "Ctrl-D"


def quote_argument(argument: str) -> str:
    """Quote `argument` for the platform's shell."""
    if sys.platform != "win32":
        return shlex.quote(argument)
    # Command Prompt supports only double quotes. Neither it nor PowerShell escapes with a backslash.
    if re.fullmatch(r"[\w.:/\\-]+", argument):
        return argument
    return '"' + argument.replace('"', '""') + '"'
