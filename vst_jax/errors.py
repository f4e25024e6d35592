"""The exceptions that users are meant to see."""


class UserError(ValueError):
    """A mistake the user can mend. The message is one line that names the file or setting, and the cause."""


class Stopped(Exception):
    """Training has saved its state and ended early, because it was told to."""


def describe(error: Exception) -> str:
    """The one line that a user reads."""
    named = isinstance(error, OSError) and error.filename
    return " ".join((f"{error.filename}: {error.strerror}" if named else str(error)).split())  # type: ignore[attr-defined]
