"""Loads and fills the Jinja template of a prompt: the bundled one, or the task's own."""

from pathlib import Path
from typing import Any

import jinja2
from jinja2.sandbox import SandboxedEnvironment

from evosearch.errors import TaskError
from evosearch.task.bundled import bundled


class Template:
    def __init__(self, kind: str, name: str, override: Path | None) -> None:
        folder = bundled("prompts") / kind
        self.path = override or folder / f"{name}.jinja"
        jinja = SandboxedEnvironment(
            loader=jinja2.FileSystemLoader([self.path.parent, folder]),
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            auto_reload=False,
        )
        try:
            self._template = jinja.from_string(self.path.read_text("utf-8-sig"))
        except (jinja2.TemplateError, UnicodeError) as error:
            raise TaskError(f"{self.path}: {error}") from None

    def render(self, **values: Any) -> str:
        try:
            return self._template.render(values)
        except Exception as error:  # a filter can raise anything
            raise TaskError(f"{self.path}: {error}; it can use {', '.join(values)}") from None
