"""Work on a table's columns side by side. Arrow and NumPy do it without the interpreter's lock."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import pyarrow as pa

Item = TypeVar("Item")
Result = TypeVar("Result")

FEWEST = 20_000  # Rows. With fewer, threads mostly wait for each other.
MOST_CELLS = 2**24  # In hand at once: each thread holds a few copies of its column.


def per_column(work: Callable[[Item], Result], columns: Iterable[Item], rows: int) -> Iterator[Result]:
    """As `map`, for columns of so many rows."""
    if rows < FEWEST or (threads := min(pa.cpu_count(), 4, MOST_CELLS // rows)) < 2:
        yield from map(work, columns)
        return
    with ThreadPoolExecutor(threads) as pool:
        yield from pool.map(work, columns)
