"""What the library raises and warns about, and the helpers that word it."""

from collections.abc import Iterable

NO_SKILL = (
    "This model is not clearly better than giving every row the base rate, so what it shows may be noise. "
    "More rows, or columns that say more about the outcome, would help."
)


class InputError(ValueError):
    """A file, table or setting cannot be used. The message names the cause and the remedy."""


class Cancelled(Exception):
    """The caller's `cancel` event ended a training run."""


class DataWarning(UserWarning):
    """The work was done, but something about the data deserves a look."""


def listing(items: Iterable[object], most: int = 8) -> str:
    """The first few items, quoted, and how many more there are."""
    texts = [str(item) for item in items]
    shown = ", ".join(f'"{text[:60]}"' for text in texts[:most])
    return shown if len(texts) <= most else f"{shown} and {len(texts) - most:,} more"
