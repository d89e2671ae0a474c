"""Validates the values in a task's settings, such as paths and counts, as people write them."""

import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ByteSize,
    ConfigDict,
    Field,
    PlainSerializer,
    PlainValidator,
    ValidationInfo,
)

MAX_ITEMS = 100_000  # in one split
JOURNAL_FILE = "journal.sqlite"  # a folder that has one is a run
# In which a run keeps an evaluator that was given as a function, with the Python that wrote it.
FUNCTION_FILE = re.compile(r"pickled-evaluator(?:-(\d+\.\d+)-\w+)?\.py")
LABEL_METRICS = ("accuracy", "macro_f1")
METRICS = (*LABEL_METRICS, "exact_match")


class Settings(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True
    )


def _resolve(path: Path, info: ValidationInfo) -> Path:
    """Against the task file, or against the working directory if it came from `--set`."""
    folder = info.context.folder_of(info.field_name, path) if info.context else Path.cwd()
    return Path(folder, os.path.expanduser(path)).resolve()  # noqa: PTH111  (never raises)


def _existing(path: Path, info: ValidationInfo) -> Path:
    if not ((info.context and info.context.recalling) or path.exists()):
        raise ValueError(f"no such file: {path}")
    return path


def _file(path: Path) -> Path:
    if path.is_dir():
        raise ValueError(f"{path} is a folder, not a file")
    return path


def local_if_present(name: str, info: ValidationInfo) -> str:
    """A name is a hub id unless there is such a file or folder."""
    path = _resolve(Path(name), info)
    return str(path) if os.path.exists(path) else name  # noqa: PTH110  (never raises)


def _count_or_source(value: object, info: ValidationInfo) -> int | str:
    """A number of items, a file, or the name of a data set's split."""
    if re.fullmatch(r"[-+\d.]+(e\+?\d)?", text := str(value)):
        if (count := float(text)) not in range(1, MAX_ITEMS + 1):
            raise ValueError(f"a split has 1 to {MAX_ITEMS:,} items")
        return int(count)
    if not isinstance(value, str | Path):
        raise ValueError("give a number of items, a file, or the name of a data set's split")
    return str(path) if (path := _resolve(Path(text), info)).is_file() else text


def _metric(name: str, info: ValidationInfo) -> str:
    if name.endswith(".py"):
        return str(_file(_existing(_resolve(Path(name), info), info)))
    if name not in METRICS:
        raise ValueError(f"give one of {', '.join(METRICS)}, or a Python file")
    return name


def _file_or_function(given: object, info: ValidationInfo) -> object:
    if callable(given) or given is None:
        return given
    if not isinstance(given, str | Path):
        raise ValueError("give a Python file")
    return _file(_existing(_resolve(Path(given), info), info))


def _urls(given: object) -> object:
    given = list(given) if isinstance(given, tuple) else given
    urls = given if isinstance(given, list) and given else [given]
    for url in urls if given is not None else ():
        parts = urlsplit(url if isinstance(url, str) else "")
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
            raise ValueError("give a URL such as http://127.0.0.1:8000/v1, or a list of them")
        if parts.username or parts.password or parts.query:
            raise ValueError("runs record the URL, so use api_key_env, headers or query instead")
    return given


def _whole(value: object) -> object:
    """People write a million as 1e6."""
    return (
        float(value) if isinstance(value, str) and re.fullmatch(r"[\d.]+e\+?\d", value) else value
    )


def as_list(value: object) -> object:
    return list(value) if isinstance(value, list | tuple) else [value]


def _path_as_text(value: object) -> object:
    return str(value) if isinstance(value, Path) else value


ExistingPath = Annotated[Path, AfterValidator(_resolve), AfterValidator(_existing)]
File = Annotated[ExistingPath, AfterValidator(_file)]
Texts = str | list[str]
Paths = Annotated[list[ExistingPath], BeforeValidator(as_list, Texts)]
Files = Annotated[list[File], BeforeValidator(as_list, Texts)]
Names = Annotated[list[str], BeforeValidator(as_list, str | int | list[str | int])]
Evaluator = Annotated[
    Path | Callable[[str], Any] | None,
    PlainValidator(_file_or_function, str | None),
    PlainSerializer(lambda given: given, Any),
]
Count = Annotated[int, Field(gt=0), BeforeValidator(_whole)]
Items = Annotated[int | str, PlainValidator(_count_or_source, int | str)]
Size = Annotated[ByteSize, Field(gt=0)]
Urls = Annotated[Texts | None, PlainValidator(_urls, Texts | None)]
Name = Annotated[str, Field(min_length=1), BeforeValidator(_path_as_text)]  # or a path
Metric = Annotated[Name, AfterValidator(_metric)]
