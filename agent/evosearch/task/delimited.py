"""Finds the line at fault in a CSV file that pandas cannot read, or would misread."""

import csv
import sys
from collections.abc import Container, Iterator, Mapping, Sequence

Labels = Mapping[int, Container[str]]  # the values that a column has in other rows, by its place


def check_records(lines: Sequence[str], first: int, separator: str, labels: Labels) -> None:
    """Raises ValueError at the first record, from the line `first` on, that is not whole."""
    width = None
    for number, record, spanned in _records(lines, first, separator):
        if len(spanned) > 1 and _has_stray_quote(spanned, separator, labels, width or len(record)):
            raise ValueError(
                f"line {number} opens a quote that is not closed, so it swallows the next rows. "
                'Write a quote inside a quoted text as "", or delete it'
            )
        if len(record) > (width := width or len(record)):
            raise ValueError(
                f"line {number} has {len(record)} fields, and the table has {width}. "
                f"Put quotes around a text that holds {separator!r}"
            )


def _records(
    lines: Sequence[str], first: int, separator: str
) -> Iterator[tuple[int, list[str], Sequence[str]]]:
    """Each with its first line's number, and the lines that it spans."""
    csv.field_size_limit(sys.maxsize)
    # A last empty line shows a quote that is still open on the file's own last line.
    rest, start = [*lines[first:], ""], 0
    reader = csv.reader(rest, delimiter=separator, skipinitialspace=True)
    for record in reader:
        yield first + start + 1, record, rest[start : reader.line_num]
        start = reader.line_num


def _has_stray_quote(lines: Sequence[str], separator: str, labels: Labels, width: int) -> bool:
    """It is closed in the middle of a field or never, or each line looks like a row of its own."""
    try:
        list(csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True))
    except csv.Error:
        return True
    rows = [line.split(separator) for line in lines if line.strip()]
    return len(rows) > 1 and any(
        all(len(row) >= width and row[place and place - width].strip() in known for row in rows)
        for place, known in labels.items()
    )
