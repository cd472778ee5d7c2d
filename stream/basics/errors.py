"""Errors that a user sees as a message, with no traceback. Each names the cause and the way out."""


class Failure(Exception):
    exit_code = 1


class BadUsage(Failure):
    """A wrong argument or config."""

    exit_code = 2


class Unavailable(Failure):
    """Trouble that may pass, so that a running worker waits and tries again."""
