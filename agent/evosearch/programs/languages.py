"""What we can tell about code: much about Python, and a little about any language."""

import ast
import re
import warnings
from collections.abc import Iterable
from pathlib import Path

from pygments.lexers import find_lexer_class_for_filename
from pygments.token import Comment, Whitespace

_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_IMPORTS = (ast.Import, ast.ImportFrom)


class Language:
    def __init__(self, path: Path) -> None:
        self._lexer = find_lexer_class_for_filename(path.name)
        self.tags = [*(self._lexer.aliases if self._lexer else ()), path.suffix[1:].lower()]

    @staticmethod
    def of(path: Path) -> "Language":
        return Python(path) if path.suffix == ".py" else Language(path)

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

    def canonical(self, program: str) -> str:
        """The same for programs that differ only in comments and spacing."""
        if self._lexer is None:
            return program
        tokens = self._lexer().get_tokens(program)
        dropped = (Comment.Single, Comment.Multiline, Whitespace)
        return repr([text for kind, text in tokens if kind not in dropped])

    def unfinished_removed(self, code: str) -> str:
        """Code that was cut off, less the part that was under way."""
        return ""

    def tidied(self, code: str, start: str, frozen: str) -> str:
        """A reply's code, made fit to replace the block `start` of the program `frozen`."""
        return code


class Python(Language):
    def fault(self, code: str) -> str | None:
        try:
            statements = _parse(code)
        except SyntaxError as error:
            return f"the reply is not Python ({error.msg})"
        return None if statements else "the reply holds no code"

    def names(self, code: str) -> set[str]:
        return _bound(s for s in _statements(code) if not isinstance(s, _IMPORTS))

    def outline(self, block: str) -> str:
        kept = [_stub(statement) for statement in _statements(block)]
        return "\n".join(ast.unparse(statement) for statement in kept if statement)

    def opening(self, block: str) -> str:
        match [s for s in _statements(block) if not isinstance(s, _IMPORTS)]:
            case [ast.FunctionDef() as function]:
                function.body = [ast.Pass()]
                imports = [ast.unparse(s) for s in _statements(block) if isinstance(s, _IMPORTS)]
                return "\n".join([*imports, ast.unparse(function).removesuffix("\n    pass")])
        return ""

    def canonical(self, program: str) -> str:
        try:
            tree = ast.Module(_parse(program), [])
            for node in ast.walk(tree):
                if isinstance(node, (ast.Module, *_DEFINITIONS)) and ast.get_docstring(node):
                    del node.body[0]
            return ast.dump(tree)
        except (SyntaxError, RecursionError):
            return program

    def unfinished_removed(self, code: str) -> str:
        tops = [line.start() for line in re.finditer(r"(?m)^\S", code)]
        return next((code[:top] for top in tops[:-9:-1] if not self.fault(code[:top])), "")

    def tidied(self, code: str, start: str, frozen: str) -> str:
        statements, original = _statements(code), _statements(start)
        own = self.names(start)
        taken = self.names(frozen) - own
        needed = _read(statements) | _read(_statements(frozen))
        definitions_only = all(isinstance(s, _DEFINITIONS + _IMPORTS) for s in original)

        def unwanted(statement: ast.stmt) -> bool:
            if isinstance(statement, _IMPORTS):
                return False
            if _bound([statement]) & taken:  # a frozen name must keep its frozen value
                return True
            if isinstance(statement, _DEFINITIONS) or not definitions_only:
                return False
            unread = bool(_bound([statement])) and not _bound([statement]) & needed
            return unread or bool(_read([statement]) & (own | {"print"}))  # a demonstration

        lines = code.split("\n")
        for statement in reversed(list(filter(unwanted, statements))):
            first = min(n.lineno for n in [statement, *getattr(statement, "decorator_list", ())])
            del lines[first - 1 : statement.end_lineno]
        bound = _bound(statements)
        forgotten = [s for s in original if isinstance(s, _IMPORTS) and not _bound([s]) <= bound]
        return "\n".join([*map(ast.unparse, forgotten), *lines])


def _parse(code: str) -> list[ast.stmt]:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(code).body
    except (ValueError, RecursionError, MemoryError) as error:
        raise SyntaxError(str(error)) from None


def _statements(code: str) -> list[ast.stmt]:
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
