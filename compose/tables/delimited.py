"""Split delimited text into cells: chardet names the encoding, CleverCSV the separator, and Arrow parses."""

import codecs
import mmap
import re
from itertools import islice, pairwise
from statistics import median_high

import numpy as np
import pyarrow as pa
from clevercsv.consistency import ConsistencyDetector
from clevercsv.dialect import SimpleDialect
from pyarrow import csv

from compose.primitives.errors import ComposeError
from compose.tables.grid import HEAD_ROWS, MAX_CELLS, Grid, check_width, on_all_cores
from compose.tables.reading import Note
from compose.tables.spelling import NUMBER

Bytes = bytes | mmap.mmap

# A few accents cannot tell one code page from another, so only the commonest is guessed.
_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
_SAMPLE = 2**17  # bytes
# A core parses this many bytes for each column at a time. Smaller pieces share their pages of memory, which
# then cannot be given back column by column.
_BYTES_PER_COLUMN = 2**19


def text_grid(data: Bytes, encoding: str | None, note: Note) -> Grid:
    data = _as_utf8(data, encoding, note)
    if data[-1:] == b"\x1a":
        note("passed over the Ctrl-Z at its end.")
        data = data[:-1]
    start = 3 * (data[:3] == codecs.BOM_UTF8)
    lines = _sample(data, start)
    separator = _separator(lines)
    if separator == " " or any(f'{separator} "' in line for line in lines):
        # Arrow takes every space for content: it sees no quote after one, and a cell between any two.
        padding = rf'("[^"]*")|(?<![^{separator}\r\n]) +| +(?![^\r\n])'
        data = re.sub(padding.encode(), rb"\1", data[start:])
        start, lines = 0, _sample(data, 0)
    width = median_high([line.count(separator) for line in lines] or [0]) + 1
    size = min(_BYTES_PER_COLUMN * width, 2**27)
    cuts, end = [start], len(data)
    for_one_core = _check_quotes(data, start, separator, note)
    while cuts[-1] < end:
        cuts.append(end if for_one_core else data.find(b"\n", cuts[-1] + size, end) + 1 or end)
    if len(cuts) == 1:
        raise ComposeError("it is empty.")
    whole = pa.py_buffer(data)

    def parse(cut: tuple[int, int]) -> pa.Table:
        table = _parse(whole[slice(*cut)], separator, width, size)
        if isinstance(data, mmap.mmap) and hasattr(mmap, "MADV_DONTNEED"):  # the cells replace the bytes
            first = cut[0] - cut[0] % mmap.PAGESIZE
            data.madvise(mmap.MADV_DONTNEED, first, cut[1] - first)
        return table

    parts = on_all_cores(parse, list(pairwise(cuts)))
    return Grid(pa.concat_tables(parts, promote_options="default").columns, separator)


def _as_utf8(data: Bytes, stated: str | None, note: Note) -> Bytes:
    # Plain ASCII says nothing about the encoding, so the sample starts where it ends.
    blocks = range(0, len(data), _SAMPLE // 2)
    codes = np.frombuffer(data, np.int8)  # signed, so that all but plain ASCII lies at 0 or below
    start = next((i for i in blocks if codes[i : i + blocks.step].min() <= 0), None)
    if start is None and stated is None:
        return data
    encoding = stated or _detect(data[start : (start or 0) + _SAMPLE])
    if encoding is None:
        raise ComposeError("it is not text, Excel or Parquet. Save it as CSV in UTF-8.")
    try:
        name = codecs.lookup(encoding).name
        if name in ("ascii", "utf-8", "utf-8-sig"):
            return data
        text = str(data, name)
    except LookupError as error:
        raise ComposeError(f"{encoding!r} is not an encoding. Give one such as cp1251.") from error
    except UnicodeError as error:
        raise _wrong_encoding(encoding) from error
    if name == "cp1252" and not stated:
        if re.search(r"[\xa1-\xff]{4}", text):  # no Western word has so many accents in a row
            raise _wrong_encoding("UTF-8 or Western European text")
        note("read as Western European text. If letters look wrong, name its code page with --encoding.")
    return text.encode()


def _detect(sample: bytes) -> str | None:
    import chardet

    # With a limit below the sample's length, chardet allows for a letter that the cut has split.
    return chardet.detect(sample, max_bytes=_SAMPLE - 1, include_encodings=_ENCODINGS)["encoding"]


def _wrong_encoding(tried: str) -> ComposeError:
    return ComposeError(
        f"it is not {tried}. Name its code page, as in --encoding cp1251, or save it as UTF-8."
    )


def _sample(data: Bytes, start: int) -> list[str]:
    """The first lines that are neither empty nor comments."""
    lines = (line[0] for line in re.finditer(rb"[^\r\n]+", memoryview(data)[start:]))
    chosen = islice((line for line in lines if line.strip() and not line.startswith(b"#")), HEAD_ROWS)
    return [line.decode(errors="replace").replace("\0", "") for line in chosen]


def _separator(lines: list[str]) -> str:
    lines = [re.sub(" +", " ", line[:400].strip(" ")) for line in lines]
    # Words have spaces between them too. Only numbers or quoted cells make them separators.
    spaced = sum(
        " " in line and ('" "' in line or any(map(NUMBER.fullmatch, line.split(" ")))) for line in lines
    )
    dialects = [
        SimpleDialect(separator, '"', "")
        for separator in ",;\t|" + " " * (2 * spaced >= len(lines) > 0 and " " in lines[0])
    ]
    scores = ConsistencyDetector().compute_consistency_scores("\n".join(lines) + "\n", dialects)
    return max(dialects, key=lambda dialect: scores[dialect].Q or 0).delimiter or ","


def _check_quotes(data: Bytes, start: int, separator: str, note: Note) -> bool:
    """Whether some cell spans lines. Raises on an unclosed quote, with which Arrow would swallow rows."""
    if data.find(b'"') < 0:
        return False
    body, inside = memoryview(data)[start:], rf"[^{separator}\r\n]"
    ordinary = re.compile(rf'(?:[^"]++|(?<={inside})"|"(?:[^"\r\n]++|"")*+"(?= *(?!{inside})))*+'.encode())
    unusual = re.compile(rf'"(?:[^"\r\n]++|"")*+"|("(?:[^"]++|"")*+" *(?!{inside}))'.encode())

    def line(position: int) -> int:
        return len(bytes(body[: position + 1]).splitlines())

    position, spanning, strays = 0, False, []
    while (position := ordinary.match(body, position).end()) < len(body):  # type: ignore[union-attr]
        if not (cell := unusual.match(body, position)):
            raise ComposeError(f"line {line(position)} has an unclosed quote. Close it, or delete it.")
        spanning |= bool(cell[1])
        strays += [] if cell[1] else [position]
        position = cell.end()
    if strays:
        note(f"passed over quotes around only the start of a cell, first in line {line(strays[0])}.")
    return spanning


def _parse(part: pa.Buffer, separator: str, width: int, size: int) -> pa.Table:
    """Every row of the part, at the width of its widest."""
    check_width(width)
    names, wider = list(map(str, range(width))), []

    def too_wide(row: csv.InvalidRow) -> str:
        wider.append(row.actual_columns)
        return "skip"

    cuts = pa.py_buffer(np.array([0, part.size], np.int64))
    try:
        pa.LargeStringArray.from_buffers(1, cuts, part).validate(full=True)
    except pa.ArrowInvalid as error:
        raise _wrong_encoding("UTF-8 throughout") from error
    try:
        table = csv.read_csv(
            pa.BufferReader(part),
            csv.ReadOptions(column_names=names, block_size=2 * size, use_threads=False),
            csv.ParseOptions(
                delimiter=separator,
                newlines_in_values=True,
                ignore_empty_lines=False,
                pad_short_rows=True,
                invalid_row_handler=too_wide,
            ),
            csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
        )
    except pa.ArrowInvalid as error:
        raise ComposeError(f"it cannot be split into rows ({error}).") from error
    if wider and max(wider) * len(table) > max(MAX_CELLS, 2 * part.size):
        raise ComposeError(
            f"a row has {max(wider):,} values, where most have {width:,}. Correct or delete it."
        )
    return _parse(part, separator, max(wider), size) if wider else table
