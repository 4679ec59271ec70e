"""The one exception that means "your input", as opposed to "our bug"."""


class LapformerError(Exception):
    """A mistake the user can fix. The message names the file, the cause and the way out."""
