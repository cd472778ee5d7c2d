"""Bytes in, numbers out: an encoding, field paths and one shape step. Nothing here guesses."""

from stream.basics.errors import Failure


class RegistryUnavailable(Failure):
    """The schema registry gave no answer. No message is at fault, so wait and score the same batch again."""
