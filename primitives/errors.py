"""The one error for a user's mistake."""


class ComposeError(ValueError):
    """Bad input. The message names the culprit, the fault and the remedy."""
