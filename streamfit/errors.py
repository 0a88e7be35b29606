"""Every error that streamfit raises on purpose. Each also derives from the fitting built-in."""


class StreamfitError(Exception):
    """The base of all errors. The message is written for the user; the command exits with 1."""


class UsageError(StreamfitError, ValueError):
    """A wrong call: an option or argument that cannot work. The command exits with 2."""


class KindError(StreamfitError, TypeError):
    """A value of the wrong type, such as text where a number belongs."""


class DataError(StreamfitError, ValueError):
    """The input cannot be read or fitted as asked."""


class RowError(DataError):
    """A model refuses a row. Where it came in a batch, `row` is its position there."""

    row: int | None = None


class SpreadError(DataError):
    """A column varies so little that the squares of its deviations underflow. Made from that spread."""

    def __str__(self) -> str:
        spread = self.args[-1]
        return (
            spread
            if isinstance(spread, str)
            else f"a spread of {spread:g} is below the supported range; rescale that column"
        )


class StateError(StreamfitError, ValueError):
    """Saved state is cut, foreign or damaged, or two models cannot be merged."""


class NotALineError(StreamfitError, AttributeError):
    """A property of straight lines was read from a model with several terms."""


class NoSuchTermError(StreamfitError, KeyError):
    """A fit was asked for a term that it does not have."""


class FileError(StreamfitError, OSError):
    """A file or connection cannot be opened, read or written."""


class MissingPackageError(StreamfitError, ImportError):
    """An optional package is needed. The message gives the command that installs it."""
