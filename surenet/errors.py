"""The one exception and the one warning that surenet raises on purpose."""


class InputError(ValueError):
    """A mistake in what the caller gave. The message is one line: the cause, then the remedy."""


class SurenetWarning(UserWarning):
    """The work was done, but an assumption failed or something was left out."""
