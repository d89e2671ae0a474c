"""What we can tell about code: much about Python, and a little about any language."""

import ast
import re
import warnings
from collections.abc import Iterable, Iterator
from copy import copy, deepcopy
from functools import lru_cache
from pathlib import Path

from pygments.lexers import find_lexer_class_for_filename
from pygments.token import Comment, Name, Whitespace, _TokenType

_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_IMPORTS = (ast.Import, ast.ImportFrom)
_FREE_FORM = (".c", ".cc", ".cpp", ".cs", ".cu", ".java", ".rs", ".sql")  # layout means nothing
_LIBRARIES = {"np": "import numpy as np"} | {  # those that models use without importing
    name: f"import {name}"
    for name in ("functools", "heapq", "itertools", "math", "numpy", "random")
}


class Language:
    def __init__(self, path: Path) -> None:
        self._lexer = find_lexer_class_for_filename(path.name)
        self._free_form = path.suffix in _FREE_FORM
        self.tags = [*(self._lexer.aliases if self._lexer else ()), path.suffix[1:].lower()]
        self.variables = lru_cache(64)(self._variables)  # the same few parents come up often

    @staticmethod
    def of(path: Path) -> Language:
        return Python(path) if path.suffix == ".py" else Language(path)

    def parses(self, code: str) -> bool:
        """True only if a parser has said so."""
        return False

    def fault(self, code: str) -> str | None:
        """Why `code` cannot be a block, if we can tell."""
        return None if code.strip() else "the reply holds no code"

    def names(self, code: str) -> set[str]:
        """What it defines at the top level."""
        heads = re.finditer(r"(?m)^\w[^(=\n]{0,200}?\b(\w+) ?\((.*)", code)
        return {head[1] for head in heads if not head[2].rstrip().endswith(";")}

    def outline(self, block: str) -> str:
        """Its interface, without its ideas."""
        return "\n".join(line for line in block.splitlines() if line[:1].strip())

    def opening(self, block: str) -> str:
        """How every version of it starts, if it is one function; else nothing."""
        return ""

    def tokens(self, code: str) -> Iterator[tuple[int, _TokenType, str]]:
        """Each with its position and kind; none if the language is unknown."""
        return self._lexer().get_tokens_unprocessed(code) if self._lexer else iter(())

    def _variables(self, code: str) -> list[str]:
        names = (
            text
            for at, kind, text in self.tokens(code)
            if kind is Name
            and code[at - 1 : at] != "."
            and not code.startswith(("(", "."), at + len(text))
        )
        return list(dict.fromkeys(names))

    def canonical(self, program: str) -> str:
        """The same for programs that differ only in comments and spacing."""
        if self._lexer is None:
            return program
        tokens = self._lexer().get_tokens(program)
        dropped = [Comment.Single, Comment.Multiline, *[Whitespace] * self._free_form]
        return repr([text for kind, text in tokens if kind not in dropped])

    def salvaged(self, text: str, cut_off: bool) -> str:
        """The whole statements in text that was cut off, or that has prose around it."""
        return ""

    def tidied(self, code: str, start: str, frozen: str) -> str:
        """A reply's code, made fit to replace the block `start` of the program `frozen`."""
        return code


class Python(Language):
    def parses(self, code: str) -> bool:
        return bool(statements_of(code))

    def fault(self, code: str) -> str | None:
        try:
            return None if statements_of(code) or _parse(code) else "the reply holds no code"
        except SyntaxError as error:
            return f"the reply is not Python ({error.msg})"

    def names(self, code: str) -> set[str]:
        return _bound(s for s in statements_of(code) if not isinstance(s, _IMPORTS))

    def outline(self, block: str) -> str:
        kept = [_stub(statement) for statement in deepcopy(statements_of(block))]
        return "\n".join(ast.unparse(statement) for statement in kept if statement)

    def opening(self, block: str) -> str:
        match [s for s in statements_of(block) if not isinstance(s, _IMPORTS)]:
            case [ast.FunctionDef() as function]:
                (function := copy(function)).body = [ast.Pass()]
                imports = [ast.unparse(s) for s in statements_of(block) if isinstance(s, _IMPORTS)]
                return "\n".join([*imports, ast.unparse(function).removesuffix("\n    pass")])
        return ""

    def canonical(self, program: str) -> str:
        try:
            tree = ast.Module(_parse(program), [])
            for node in ast.walk(tree):
                if isinstance(node, (ast.Module, *_DEFINITIONS)) and ast.get_docstring(node):
                    del node.body[0]
            return ast.dump(tree)
        except SyntaxError, RecursionError:
            return program

    def salvaged(self, text: str, cut_off: bool) -> str:
        begins = re.search(r"(?m)^(import |from \S+ import |def |class |@\w|\w+ = )", text)
        code = text[begins.start() :] if begins else ""
        ends = [line.start() for line in re.finditer(r"(?m)^\S", code)] + [len(code)] * (
            not cut_off
        )
        return next((code[:end] for end in ends[:-9:-1] if self.parses(code[:end])), "")

    def tidied(self, code: str, start: str, frozen: str) -> str:
        statements, original = statements_of(code), statements_of(start)
        taken = self.names(frozen) - self.names(start)  # these must keep their frozen values
        kept = [s for s in statements if isinstance(s, _IMPORTS) or not _bound([s]) & taken]
        if all(isinstance(s, _DEFINITIONS + _IMPORTS) for s in original):
            kept = _without_demonstrations(kept, _read(statements_of(frozen)))
        bound = _bound(kept)
        forgotten: list[ast.stmt] = [
            s for s in original if isinstance(s, _IMPORTS) and not _bound([s]) <= bound
        ]
        unknown = _read(kept) - bound - _bound(forgotten) - _bound(statements_of(frozen))
        for name in sorted(unknown & _LIBRARIES.keys()):
            forgotten += statements_of(_LIBRARIES[name])
        if kept == statements and not forgotten:
            return code
        future_first = sorted(
            forgotten + kept, key=lambda s: getattr(s, "module", "") != "__future__"
        )
        lines = re.split(r"\r\n?|\n", code)
        return "\n".join(
            ast.unparse(s) if s in forgotten else _text(s, lines) for s in future_first
        )


def _without_demonstrations(statements: list[ast.stmt], needed: set[str]) -> list[ast.stmt]:
    """Less what follows the last definition, unless a definition may depend on it."""
    definitions = [s for s in statements if isinstance(s, _DEFINITIONS)]
    end = statements.index(definitions[-1]) + 1 if definitions else len(statements)
    defined = _bound(s for s in statements if isinstance(s, _DEFINITIONS + _IMPORTS))
    variables = _bound(statements) - defined
    needed = needed | _read(definitions) | defined
    after = []
    for statement in reversed(statements[end:]):
        nodes = ast.walk(statement)
        mutates = any(isinstance(n, ast.Attribute) and isinstance(n.ctx, ast.Store) for n in nodes)
        if mutates or (_bound([statement]) | (_read([statement]) & variables)) & needed:
            needed |= _read([statement])
            after.append(statement)
    return statements[:end] + after[::-1]


def _text(statement: ast.stmt, lines: list[str]) -> str:
    """A definition as it was written, comments included."""
    if not isinstance(statement, _DEFINITIONS):
        return ast.unparse(statement)
    first = min(node.lineno for node in [statement, *statement.decorator_list])
    return "\n".join(lines[first - 1 : statement.end_lineno])


def _parse(code: str) -> list[ast.stmt]:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(code).body
    except (ValueError, RecursionError, MemoryError) as error:
        raise SyntaxError(str(error)) from None


@lru_cache(8)
def statements_of(code: str) -> list[ast.stmt]:
    """Shared, since a reply is looked at many times over: copy them before changing them."""
    try:
        return _parse(code)
    except SyntaxError:
        return []


def _bound(statements: Iterable[ast.stmt]) -> set[str]:
    names: set[str] = set()
    for statement in statements:
        if isinstance(statement, _DEFINITIONS):
            names.add(statement.name)
        elif isinstance(statement, _IMPORTS):
            names.update(alias.asname or alias.name for alias in statement.names)
        elif isinstance(statement, ast.Assign | ast.AnnAssign | ast.AugAssign):
            nodes = (node for node in ast.walk(statement) if isinstance(node, ast.Name))
            names.update(node.id for node in nodes if isinstance(node.ctx, ast.Store))
    return names


def _read(statements: Iterable[ast.stmt]) -> set[str]:
    nodes = (node for statement in statements for node in ast.walk(statement))
    return {n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Load)}


def _stub(statement: ast.stmt) -> ast.stmt | None:
    if isinstance(statement, _DEFINITIONS):
        docstring = statement.body[:1] if ast.get_docstring(statement) else []
        members = map(_stub, statement.body if isinstance(statement, ast.ClassDef) else ())
        statement.body = [
            *docstring,
            *(list(filter(None, members)) or [ast.Expr(ast.Constant(...))]),
        ]
    elif isinstance(statement, ast.Assign | ast.AnnAssign | ast.Return):
        statement.value = ast.Constant(...)
    elif not isinstance(statement, _IMPORTS):
        return None
    return statement
