"""Reads a task file and `--set` overrides, and says where any mistake is."""

import difflib
import json
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from types import NoneType
from typing import Any, get_args

from pydantic import BaseModel, TypeAdapter, ValidationError
from pydantic_core import ErrorDetails
from ruamel.yaml import YAML, MappingNode, Node, ScalarNode
from ruamel.yaml.error import YAMLError

from evosearch.errors import TaskError
from evosearch.task import ExemplarTask, PluginTask, ProgramTask, Task

MAX_BYTES = 256 * 1024
MAX_DEPTH = 32
MAX_VALUES = 20_000  # counted after aliases are expanded

KINDS: dict[str, type[Task]] = {
    "program": ProgramTask,
    "exemplars": ExemplarTask,
    "plugin": PluginTask,
}
Key = tuple[str | int, ...]


def load_task(path: Path, overrides: Iterable[str] = ()) -> Task:
    try:
        with path.open("rb") as file:
            text = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise TaskError(f"cannot read the task {path}: {error.strerror}") from None
    if len(text) > MAX_BYTES:
        raise TaskError(f"{path} is over {MAX_BYTES // 1024} KB, the limit for a task file")
    reader = _Reader(path)
    return reader.validate(reader.parse(text, ()), overrides)


def revise_task(settings: dict[str, Any], origin: Path, overrides: Iterable[str]) -> Task:
    """A stored task, or one made in Python, with more overrides."""
    return _Reader(origin).validate(dict(settings), overrides)


def recall_task(settings: dict[str, Any]) -> Task:
    """A stored task that is only looked at, so its files may be gone."""
    return _Reader(Path("task.yaml"), recalling=True).validate(settings, ())


def json_schema() -> dict[str, Any]:
    schema = TypeAdapter(Task).json_schema()
    draft = "https://json-schema.org/draft/2020-12/schema"
    return {"$schema": draft, "title": "An evo task", "required": ["kind"], **schema}


@dataclass
class _Reader:
    path: Path
    recalling: bool = False
    places: dict[Key, str] = field(default_factory=dict)
    overridden: set[tuple[str, Path]] = field(default_factory=set)

    def folder_of(self, setting: str, path: Path) -> Path:
        return Path.cwd() if (setting, path) in self.overridden else self.path.absolute().parent

    def parse(self, text: bytes | str, key: Key, override: str | None = None) -> Any:
        try:
            node = YAML(typ="safe", pure=True).compose(text)
            return None if node is None else self._value(node, key, override)
        except RecursionError:
            raise TaskError(f"{self.path} is nested more than {MAX_DEPTH} deep") from None
        except YAMLError as error:
            mark = getattr(error, "problem_mark", None)
            place = override or f"{self.path}:{mark.line + 1 if mark else 1}"
            problem = getattr(error, "problem", None) or str(error).splitlines()[0]
            raise TaskError(f"{place}: not valid YAML: {problem}") from None

    def validate(self, settings: Any, overrides: Iterable[str]) -> Task:
        if not isinstance(settings, dict):
            raise TaskError(f"{self.path} is not a task: it should hold `key: value` lines")
        for override in [overrides] if isinstance(overrides, str) else overrides:
            self._override(settings, override)
        if (kind := KINDS.get(str(settings.get("kind")))) is None:
            raise TaskError(f"{self._place(('kind',))}: kind must be one of {', '.join(KINDS)}")
        try:
            return kind.model_validate(settings, context=self)
        except ValidationError as invalid:
            # A misspelt key is also a missing one, and the misspelling is the news.
            error = min(invalid.errors(), key=lambda error: error["type"] != "extra_forbidden")
            raise TaskError(f"{self._place(error['loc'])}: {explain(error, kind)}") from None

    def _override(self, settings: dict[str, Any], override: str) -> None:
        dotted, equals, text = override.partition("=")
        if not equals:
            raise TaskError(f"--set {override}: write it as key.path=value")
        *sections, name = key = tuple(dotted.strip().split("."))
        for depth, section in enumerate(sections, 1):
            if settings.get(section) is None:
                settings[section] = {}
                self.places[key[:depth]] = f"--set {dotted}"
            if section == "ray" and isinstance(address := settings[section], str):
                settings[section] = {"address": address}
            if not isinstance(settings[section], dict | BaseModel):
                raise TaskError(f"--set {dotted}: {section} has no keys under it")
            settings[section] = settings = dict(settings[section])  # the caller's stays as it is
        self.places[key] = f"--set {dotted}"
        structured = text.lstrip().startswith(("[", "{", '"', "'"))
        settings[name] = (
            self.parse(text, key, self.places[key]) if structured else self._scalar(text, key, True)
        )

    def _value(self, node: Node, key: Key, override: str | None) -> Any:
        if len(key) > MAX_DEPTH or len(self.places) > MAX_VALUES:
            raise TaskError(f"{self.path} is over {MAX_DEPTH} levels deep or {MAX_VALUES} values")
        if isinstance(node, ScalarNode):
            return self._scalar(node.value, key, bool(override), quoted=bool(node.style))
        entries = node.value if isinstance(node, MappingNode) else [(n, n) for n in node.value]
        values: dict[Any, Any] = {}
        for index, (label, child) in enumerate(entries):
            name = index if label is child else str(label.value)
            place = self.places[*key, name] = override or f"{self.path}:{label.start_mark.line + 1}"
            if name in values:
                raise TaskError(f"{place}: {name} is given twice")
            values[name] = self._value(child, (*key, name), override)
        return values if isinstance(node, MappingNode) else list(values.values())

    def _scalar(self, text: str, key: Key, overridden: bool, quoted: bool = False) -> Any:
        """Values stay text for their setting to read, so that a label `1.0` or `no` is itself."""
        if overridden:
            setting = next(name for name in reversed(key) if isinstance(name, str))
            self.overridden.add((setting, Path(text)))
        if quoted:
            return text
        if "extra_body" in key or {"vllm", "options"} <= set(key):  # these have no schema
            with suppress(ValueError):
                return json.loads(text.lower())
        return None if text in ("", "null", "~") else text

    def _place(self, key: Key) -> str:
        known = (self.places[key[:n]] for n in range(len(key), 0, -1) if key[:n] in self.places)
        return next(known, str(self.path))


def explain(error: ErrorDetails, model: type[BaseModel]) -> str:
    key = error["loc"]
    dotted = ".".join(map(str, key))
    if error["type"] == "extra_forbidden":
        for setting in filter(None, (model.model_fields.get(str(part)) for part in key[:-1])):
            types: list[Any] = [setting.annotation, *get_args(setting.annotation)]
            model = [kind for kind in types if kind is not NoneType][-1]
        close = difflib.get_close_matches(str(key[-1]).lower(), list(model.model_fields), 1)
        hint = (
            f"did you mean {close[0]}?"
            if close
            else f"the keys are {', '.join(model.model_fields)}"
        )
        return f"unknown key {dotted}; {hint}"
    if error["type"] == "missing":
        return f"{dotted} is required"
    if error["type"] == "model_type":
        return f"{dotted} should hold `key: value` pairs"
    return ": ".join(filter(None, [dotted, error["msg"].removeprefix("Value error, ")]))
