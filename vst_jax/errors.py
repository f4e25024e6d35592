"""The one exception that users are meant to see."""


class UserError(ValueError):
    """A mistake the user can mend. The message is one line that names the file or setting, and the cause."""
