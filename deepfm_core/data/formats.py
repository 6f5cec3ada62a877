"""What a user can say about a file, and how large one may be. Imports nothing heavy."""

from dataclasses import dataclass

from deepfm_core.errors import InputError
from deepfm_core.options import check, option

SEPARATORS = {"tab": "\t", "semicolon": ";", "comma": ",", "pipe": "|", "space": " "}


@dataclass(frozen=True)
class Format:
    """Settles what a file leaves open. Whatever is None is worked out from the file."""

    decimal: str | None = option(
        None, "The decimal mark: point (1,234.5) or comma (1.234,5).", choices=("point", "comma")
    )
    date_order: str | None = option(
        None, "Whether 01/02/2024 starts with the day or the month.", choices=("day-first", "month-first")
    )
    header: str | None = option(None, "Whether the table starts with column names.", choices=("yes", "no"))
    sheet: str | None = option(None, "The name of the Excel sheet to read.")
    encoding: str | None = option(None, "The text encoding, such as utf-8 or cp1252.")
    separator: str | None = option(None, "What stands between cells.", choices=tuple(SEPARATORS))

    def __post_init__(self) -> None:
        check(self)


@dataclass(frozen=True)
class Limits:
    """The largest table to accept."""

    upload_bytes: int
    unpacked_bytes: int
    rows: int
    columns: int
    cells: int

    def enforce(self, **found: float) -> None:
        """Refuse a table if any measure, named as the fields are, is past its limit."""
        for name, amount in found.items():
            most = getattr(self, name)
            if amount > most:
                what = f"{most:,} {name}"
                if name.endswith("bytes"):
                    what = f"{most / 1e6:,g} MB" + (" unpacked" if name == "unpacked_bytes" else "")
                raise InputError(
                    f"The table is past the limit of {what}. Use the deepfm command line, which has no limit."
                )


APP_LIMITS = Limits(
    upload_bytes=200_000_000, unpacked_bytes=1_000_000_000, rows=5_000_000, columns=500, cells=100_000_000
)
