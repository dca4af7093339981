"""The errors that kineplan raises on purpose. The command line prints them without a traceback."""


class KineplanError(Exception):
    """A run cannot go on, for a reason that the message explains."""


class InputError(KineplanError, ValueError):
    """A file or an argument is wrong. The message names the place, the cause and the fix."""
