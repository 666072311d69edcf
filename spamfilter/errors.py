"""Errors that a user can act on. Each message names the cause and, where there is one, the remedy."""


class SpamfilterError(Exception):
    """Any error that the command line reports in one line, without a traceback."""


class SourceError(SpamfilterError):
    """A mail source could not be read."""


class LimitError(SpamfilterError):
    """A message exceeds one of the documented limits."""


class ModelError(SpamfilterError):
    """The model could not be read or written."""


class NoModelError(ModelError):
    """No model exists at the path or URL."""


class UnreachableError(ModelError):
    """The model's database does not respond or rejects the connection. A retry may succeed."""


class CorruptModelError(ModelError):
    """The stored model fails an integrity check."""

    def __init__(self, name: str, cause: object) -> None:
        super().__init__(name, str(cause))

    def __str__(self) -> str:
        name, cause = self.args
        return f"the model {name} is corrupt ({cause}); restore it, or move it away and train a new one"


class SettingError(SpamfilterError, ValueError):
    """A setting is invalid, or conflicts with the model's."""
