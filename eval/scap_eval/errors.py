"""The one error type that the command reports without a traceback."""


class EvalError(Exception):
    """A failure whose message tells the user the cause and, where there is one, the remedy."""
