"""Compresses the candidates in chunks, so that a browser unpacks only those that it needs."""

import base64
import gzip
import json
from collections.abc import Sequence
from typing import NamedTuple

from evosearch.results.records import Record

CHUNK = 200  # candidates


class Archive(NamedTuple):
    summary: str  # all but their texts
    chunks: list[str]


def archive(rows: Sequence[Record]) -> Archive:
    old = {line for row in rows if row.fate == "start" for line in _lines(row)}

    def texts(row: Record) -> list[object]:
        news = row.error or next((line for line in _lines(row) if line not in old), "")
        return [
            news[:200],
            row.candidate,
            row.prompt,
            row.reply,
            row.error,
            row.feedback,
            row.metrics,
        ]

    index = [[r.query, r.operator, r.policy, r.parents, r.score, r.fate, r.tokens] for r in rows]
    chunks = (list(map(texts, rows[at : at + CHUNK])) for at in range(0, len(rows), CHUNK))
    return Archive(_packed({"chunk": CHUNK, "rows": index}), list(map(_packed, chunks)))


def _lines(row: Record) -> list[str]:
    return (row.candidate or "").splitlines()


def _packed(data: object) -> str:
    return base64.b64encode(gzip.compress(json.dumps(data).encode(), 3, mtime=0)).decode()
