"""One evolve block, followed through every version of a program."""

from evosearch.programs.continuations import Formula
from evosearch.programs.languages import Language, Python
from evosearch.programs.replies import Reader
from evosearch.programs.source import Files, Frame


class Block:
    def __init__(self, file: str, number: int, start: Files, language: Language) -> None:
        self.file = file
        self.number = number
        self.language = language
        self.is_python = isinstance(language, Python)
        self.fence = f"```{language.tags[0]}\n"
        self.start = self.code(start)
        self.outline = language.outline(self.start)
        self.lone_function = language.opening(self.start)

    def frame(self, files: Files) -> Frame:
        return Frame.all(files[self.file])[self.number]

    def code(self, files: Files) -> str:
        return self.frame(files).block(files[self.file])

    def reader(self, files: Files) -> Reader:
        return Reader(files[self.file], self.number, self.language, self.start)

    def formula(self, files: Files) -> Formula | None:
        code = self.code(files)
        return Formula.of(code) if self.is_python and "```" not in code else None
