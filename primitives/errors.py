"""The one error for a user's mistake, and the one warning."""


class ComposeError(ValueError):
    """Bad input. The message names the culprit, the fault and the remedy."""


class ComposeWarning(UserWarning):
    """Something was passed over or left out, and the user should know."""


class Halted(BaseException):
    """Ends a search from inside a call of a primitive. It passes through that function's own handlers."""
