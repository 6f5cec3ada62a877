"""A file being read: its bytes, unpacked and decoded as often as needed, and what the caller asked for."""

import bz2
import gzip
import io
import lzma
import re
import zipfile
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import PurePath
from typing import Any, BinaryIO, TextIO, cast

import pyarrow as pa

from deepfm_core.data.formats import Format, Limits
from deepfm_core.errors import InputError, listing

BLOCK_ROWS = 100_000
BLOCK_CHARACTERS = 1 << 23
_STEP = 1 << 18


class _Borrowed(io.RawIOBase):
    """A view of a file that outlives the readers stacked on it, each of which closes what it is given."""

    def __init__(self, file: BinaryIO) -> None:
        self.file = file
        file.seek(0)

    def readinto(self, buffer: Any) -> int:
        data = self.file.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def seek(self, offset: int, whence: int = 0) -> int:
        return self.file.seek(offset, whence)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True


@dataclass
class Source:
    """The reader of each format turns this into batches, with text where the file has no types."""

    file: BinaryIO
    format: Format
    limits: Limits | None
    needed: frozenset[str] | None  # Names, folded.
    # Filled in while reading:
    notes: list[str] = field(default_factory=list)
    spare: dict[str, str] = field(default_factory=dict)  # Columns to leave out if they hold only this text.
    lines: float = 0  # A low estimate, made only where there are limits.
    decimal: str | None = None  # The mark that such a file has unless it shows another.

    def enforce(self, **found: float) -> None:
        if self.limits:
            self.limits.enforce(**found)

    def skipped(self, what: str, rows: Iterable[Iterable[str]]) -> None:
        """Tell the user of lines that are not read as data."""
        lines = [" ".join(filter(None, row)) for row in rows]
        if lines:
            self.notes.append(f"Skipped {what}: {listing(lines, 5)}.")

    @cached_property
    def size(self) -> int:
        return self.file.seek(0, io.SEEK_END)

    def bytes(self) -> BinaryIO:
        """The unpacked content, from its start. Compression is told by content: names are often wrong."""
        raw: Any = io.BufferedReader(_Borrowed(self.file))
        magic = raw.peek(10)
        if magic.startswith(b"\x1f\x8b"):
            raw = gzip.GzipFile(fileobj=raw)
        elif magic.startswith(b"BZh") and magic[4:10] == b"1AY&SY":
            raw = bz2.BZ2File(raw)
        elif magic.startswith(b"\xfd7zXZ"):
            raw = lzma.LZMAFile(raw)  # noqa: SIM115
        elif magic.startswith(b"\x28\xb5\x2f\xfd"):
            raw = io.BufferedReader(pa.CompressedInputStream(raw, "zstd"))
        elif magic.startswith(b"PK\x03\x04"):
            archive = zipfile.ZipFile(raw)
            self.enforce(unpacked_bytes=sum(member.file_size for member in archive.infolist()))
            names = [name for name in archive.namelist() if name[-1] != "/" and PurePath(name).name[0] != "."]
            if "xl/workbook.xml" in names:
                raw.seek(0)
            elif len(names) != 1:
                raise InputError(f"The archive holds {listing(names)}. Give one table, as CSV or .xlsx.")
            elif archive.getinfo(names[0]).flag_bits & 1:
                raise InputError("The archive has a password. Unpack it first.")
            else:
                raw = archive.open(names[0])
        return cast(BinaryIO, raw)

    def measure(self, *, text: bool) -> None:
        """Refuse a file that is past the limits, without parsing it or unpacking much of it."""
        if not self.limits:
            return
        size, stream, unpacked, lines, cells = self.size, self.bytes(), 0, 0, 0
        while piece := stream.read(_STEP):
            unpacked += len(piece)
            if text:
                ends = piece.count(b"\n") or piece.count(b"\r")
                # Each line has at least as many cells as the emptiest of these has separators.
                some = piece[:10_000].split(b"\n")[1:-1] or [b""]
                across = max(min(line.count(mark) for line in some) for mark in (b",", b";", b"\t"))
                lines, cells = lines + ends, cells + ends * across
            scale = 1.0
            if unpacked > self.limits.unpacked_bytes / 50:
                # Enough to tell what the rest holds, with a margin for files that thin out.
                scale = max(1, 0.8 * size / self.file.tell())
                if unpacked > 2_000 * self.file.tell():  # No table packs so well.
                    self.enforce(unpacked_bytes=float("inf"))
            # Not every line is a row; the exact counts come with parsing.
            self.lines = (lines - 100) * scale
            self.enforce(unpacked_bytes=unpacked * scale, rows=self.lines, cells=0.9 * cells * scale)

    @cached_property
    def encoding(self) -> str:
        if self.format.encoding:
            return self.format.encoding
        import chardet

        # Plain ASCII only dilutes the evidence, so the sample is the first cells that hold anything else.
        stream, sample = self.bytes(), b""
        while not sample and (piece := stream.read(_STEP) + stream.readline(_STEP)):
            if piece.count(0) > len(piece) / 4:  # UTF-16.
                sample = piece
            elif not piece.isascii():
                sample = b" ".join(cell for cell in re.split(rb"[,;\t\n]", piece) if not cell.isascii())
        found = chardet.detect(sample, encoding_era=chardet.EncodingEra.MODERN_WEB)
        return found["encoding"] or "utf-8"

    def text(self) -> TextIO:
        """The decoded content, from its start, with every line ending in a line feed."""
        encoding = self.encoding
        try:
            return io.TextIOWrapper(self.bytes(), encoding)
        except LookupError:
            raise InputError(f'There is no encoding "{encoding}". Try utf-8 or cp1252.') from None


def next_block(stream: TextIO, size: int = BLOCK_CHARACTERS) -> str:
    """Whole lines, about `size` characters of them; empty at the end."""
    text, rest = stream.read(size), stream.readline(BLOCK_CHARACTERS)
    if len(rest) == BLOCK_CHARACTERS:
        raise InputError("A line is more than 8 million characters long. Give a table with one row a line.")
    return (text + rest).removeprefix("\ufeff")


def fold(name: object) -> str:
    """A column name as it is matched: in any letter case, with or without spaces around it."""
    return str(name).strip().casefold()


def unique_names(given: Iterable[str | None]) -> list[str]:
    """Column names, with column_3 for a blank one and city_2 for a second city."""
    wanted = [name or f"column_{place}" for place, name in enumerate(given, 1)]
    taken = set(wanted)
    names: dict[str, None] = {}
    for stem in wanted:
        name, number = stem, 1
        while name in names or (number > 1 and name in taken):
            number += 1
            name = f"{stem}_{number}"
        names[name] = None
    return list(names)
