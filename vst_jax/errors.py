"""Defines the exceptions that users are meant to see, and makes their text fit for a terminal."""

import contextlib
import difflib
import re
from collections.abc import Collection, Iterable, Iterator, Sequence

# This matches control characters, those that reorder or break a line, and the surrogates of a file name that is not
# Unicode.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_MAX_NAMES_LISTED = 10


def printable(text: object) -> str:
    """Escapes the characters that a terminal would act on, so that a file's name stays text."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], str(text))


def some_of(names: Sequence[str]) -> str:
    """Lists the first few names, and counts the rest."""
    listed = printable(", ".join(names[:_MAX_NAMES_LISTED]))
    if len(names) <= _MAX_NAMES_LISTED:
        return listed
    return f"{listed} and {len(names) - _MAX_NAMES_LISTED} more"


class UserError(ValueError):
    """A mistake that the user can mend. The message is one line that names the file or setting, and the cause."""

    def __init__(self, message: str) -> None:
        super().__init__(printable(message))


class Stopped(Exception):
    """The signal that training has saved its state and ended early, because it was told to."""


def describe(error: Exception) -> str:
    """Returns the one line that a user reads about an error."""
    if isinstance(error, OSError) and error.filename:
        return printable(f"{error.filename}: {error.strerror}")
    return printable(" ".join(str(error).split()))


def root_cause(error: BaseException) -> str:
    """Says what went wrong beneath the errors that HTTP clients wrap it in, such as a proxy's refusal."""
    while cause := error.__cause__ or error.__context__:
        if not str(cause) or isinstance(cause, UserError):
            break
        error = cause
    first_line = str(error).strip().partition("\n")[0]
    return f"{type(error).__name__}: {first_line}"


@contextlib.contextmanager
def training_imports() -> Iterator[None]:
    """Explains the absence of a library that `pip` installs only where it has wheels."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise UserError(
            f"prepared data and training need {error.name}, which is installed with vst_jax only for Python 3.14 on "
            "Linux and macOS; telling stories works without it"
        ) from error


def check_keywords(given: Iterable[str], known: Collection[str]) -> None:
    """Refuses a misspelt keyword, and names the nearest right one."""
    for name in given:
        if name not in known:
            (nearest,) = difflib.get_close_matches(name, known, n=1, cutoff=0)
            raise UserError(f"there is no keyword {name!r}; the nearest is {nearest!r}")
