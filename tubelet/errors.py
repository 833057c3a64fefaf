"""The error that a user can mend. Any other exception is a bug."""


class TubeletError(Exception):
    """One line that names the thing, the cause and the way out."""
