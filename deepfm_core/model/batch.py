"""Scores a file piece by piece, in memory that does not grow with it."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from deepfm_core.data.reading import read_chunks
from deepfm_core.model.model import SCORES, Model


class FileScorer:
    """Iterate for the file's own cells with the six scores beside them; then ask for `notes`."""

    def __init__(self, model: Model, source: Any, **reading: Any) -> None:
        self.model = model
        self.chunks = read_chunks(source, needed=model.columns, text=model.text_columns, **reading)
        self.rows = 0
        self._counts = pd.DataFrame(0.0, model.columns, ["unseen", "missing"])
        self._renamed: dict[str, str] = {}
        self._skipped: dict[str, None] = {}

    def __iter__(self) -> Iterator[pd.DataFrame]:
        for chunk in self.chunks:
            # Where a column is absent, the error should list all that the file does have.
            whole = len(chunk.table.columns) >= len(self.model.columns)
            rows = self.model.encode(chunk.table if whole else chunk.cells)
            self.rows += len(rows)
            self._counts += self.model.schema.coverage(rows) * len(rows)
            self._skipped |= dict.fromkeys(chunk.table.attrs.get("notes", ()))
            taken = {str(name).casefold() for name in chunk.cells.columns}
            for name in taken.intersection(SCORES):
                self._renamed[name] = name
                while self._renamed[name] in taken:
                    self._renamed[name] = f"deepfm_{self._renamed[name]}"
            scores = self.model.score_rows(rows).set_axis(chunk.cells.index).rename(columns=self._renamed)
            yield pd.concat([chunk.cells, scores], axis=1)

    @property
    def notes(self) -> list[str]:
        notes = [f"Rows scored: {self.rows:,}.", *self._skipped]
        for old, new in sorted(self._renamed.items()):
            notes.append(f'The file has its own "{old}" column, so the model\'s is called "{new}".')
        for column, counts in self._counts.iterrows():
            found = [
                f"{what} in {count / self.rows:.2%} of rows ({count:,.0f})"
                for what, count in zip(("unseen or too rare to learn", "missing"), counts, strict=True)
                if count
            ]
            notes += [f'"{column}": {"; ".join(found)}.'] if found else []
        return notes
