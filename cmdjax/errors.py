"""The error that a user can fix."""


class InputError(ValueError):
    """A file, option or prior that cannot be used. The message names the cause."""
