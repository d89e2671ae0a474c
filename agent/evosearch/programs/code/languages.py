"""Parses, compares and completes code: thoroughly for Python, and cautiously for the rest."""

import ast
import builtins
import re
from collections.abc import Iterator
from copy import copy
from functools import lru_cache
from itertools import takewhile
from pathlib import Path

from pygments.lexers import find_lexer_class_for_filename
from pygments.token import Comment, Error, Name, Text, Whitespace, _TokenType

from evosearch.errors import Unusable
from evosearch.execution import syntax
from evosearch.execution.syntax import DEFINITIONS, IMPORTS, statements_of

_FREE_FORM = (".c", ".cc", ".cpp", ".cs", ".cu", ".h", ".hpp", ".java", ".rs")  # any layout will do
_PROSE = (".md", ".markdown", ".rst", ".txt")
_COMMENTS = {
    r"//.*|/\*.*?\*/": (*_FREE_FORM, ".go", ".js", ".kt", ".swift", ".ts"),
    r"--.*": (".hs", ".lua", ".sql"),
    r"#.*": (".jl", ".py", ".r", ".rb", ".sh", ".toml", ".yaml", ".yml"),
}
_STRING = r"""("(?:\\.|[^"\\])*+"|'(?:\\.|[^'\\])*+')"""
# Characters that would run together into one token, without a space between them.
_JOINING = re.compile(r"""[\w"'.]{2}|[-+*/%&|^<>=!:.#?]{2}|[eEpP][-+]""")
_ENCODING = re.compile(r"(?:.*\n)?[ \t\f]*#.*?coding[:=][ \t]*([-\w.]+)")
_LIBRARIES = {"np": "import numpy as np"} | {  # those that models use without importing
    name: f"import {name}"
    for name in ("functools", "heapq", "itertools", "math", "numpy", "random")
}


class Language:
    def __init__(self, path: Path) -> None:
        suffix = path.suffix.lower()
        self._lexer = find_lexer_class_for_filename(path.name)
        self._free_form = suffix in _FREE_FORM
        comment = next((sign for sign, suffixes in _COMMENTS.items() if suffix in suffixes), "(?!)")
        self._string_or_comment = re.compile(f"{_STRING}|{comment}")
        self.is_prose = suffix in _PROSE
        self.tags = [*(self._lexer.aliases if self._lexer else ()), suffix[1:]]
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
        heads = re.finditer(r"(?m)^\w[^(=\n]{0,200}?\b(\w+) ?\((.*)", "" if self.is_prose else code)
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

    def uncommented(self, line: str) -> str:
        return self._string_or_comment.sub(r"\1", line)

    def canonical(self, program: str) -> str:
        """The same only for programs that are sure to behave alike.

        Outside the C family, layout often matters, and comments can be hints or directives.
        """
        parts, gap, in_directive = [" "], "", False
        for _, kind, text in self.tokens(program + "\n") if self._free_form else ():
            is_comment = kind in (Comment.Single, Comment.Multiline)
            if kind is Error or (is_comment and "\\" in text):  # an escape can end or extend one
                return program
            if is_comment or (kind in (Text, Whitespace) and text.isspace()):
                gap = "\n" if gap == "\n" or text.endswith("\n") else " "
            elif text:
                directive = kind in (Comment.Preproc, Comment.PreprocFile)
                if gap and not (directive or in_directive):
                    gap = " " if _JOINING.match(parts[-1][-1] + text[0]) else ""
                parts.append(gap + text)
                gap, in_directive = "", directive
        return "".join(parts) if self._free_form else program

    def unresolved(self, code: str) -> set[str]:
        """The names that it uses and does not define, if we can tell."""
        return set(re.findall(r"\b(\w+) ?\(", code)) - self.names(code)

    def additions(self, copied: str, frozen: str) -> str:
        """What a model added to its copy of frozen code, which belongs in the block."""
        lines = re.findall(r"(?m)^(?:#include|use|using) .*", copied if self._free_form else "")
        return "\n".join(line for line in lines if line not in frozen)

    def completed(self, code: str, start: str, before: str, after: str) -> str:
        """A reply's code, ready to stand between frozen code in place of the block `start`."""
        return code

    def _variables(self, code: str) -> list[str]:
        names = (
            text
            for at, kind, text in self.tokens(code)
            if kind is Name
            and code[at - 1 : at] != "."
            and not code.startswith(("(", "."), at + len(text))
        )
        return list(dict.fromkeys(names))


class Python(Language):
    def parses(self, code: str) -> bool:
        return bool(statements_of(code))

    def fault(self, code: str) -> str | None:
        try:
            return None if statements_of(code) or syntax.parse(code) else "the reply holds no code"
        except SyntaxError as error:
            return f"the reply is not Python ({error.msg})"

    def names(self, code: str) -> set[str]:
        return syntax.defined(statements_of(code))

    def outline(self, block: str) -> str:
        return "\n".join(map(ast.unparse, filter(None, map(_stub, statements_of(block)))))

    def opening(self, block: str) -> str:
        match [s for s in statements_of(block) if not isinstance(s, IMPORTS)]:
            case [ast.FunctionDef() as function]:
                (function := copy(function)).body = [ast.Pass()]
                imports = [ast.unparse(s) for s in statements_of(block) if isinstance(s, IMPORTS)]
                return "\n".join([*imports, ast.unparse(function).removesuffix("\n    pass")])
        return ""

    def canonical(self, program: str) -> str:
        encoding = _ENCODING.match(program)  # the one comment that Python reads
        tree = syntax.structure(statements_of(program))
        return f"{encoding and encoding[1]} {tree}" if tree else program

    def unresolved(self, code: str) -> set[str]:
        names = set(vars(builtins))
        for node in syntax.nodes_of(statements := statements_of(code)):
            if isinstance(node, ast.arg):
                names.add(node.arg)
            elif isinstance(node, (ast.Name, ast.alias, *DEFINITIONS)):
                names |= syntax.bound([node])
        return syntax.read(statements) - names

    def additions(self, copied: str, frozen: str) -> str:
        """A changed copy of a frozen definition is no addition, as frozen code cannot change."""
        known, lines, added = statements_of(frozen), _lines(copied), []
        copies, taken = set(map(syntax.without_docstring, known)), syntax.defined(known)
        for statement in statements_of(copied):
            idle = syntax.is_main_guard(statement) or _is_text(statement)
            if (
                idle
                or syntax.without_docstring(statement) in copies
                or syntax.defined([statement]) & taken
            ):
                continue
            declares = isinstance(statement, (*IMPORTS, *DEFINITIONS, ast.Assign, ast.AnnAssign))
            if not declares and syntax.read([statement]) & taken:  # the block may come too early
                raise Unusable("the reply adds a call of the program outside the evolve block")
            added += [lines[number] for number in syntax.lines_of(statement)]
        return "\n".join(added)

    def completed(self, code: str, start: str, before: str, after: str) -> str:
        """Only copies of the frozen code beside it go, and only imports that it lacks come."""
        code = _without_copies(code, before, after)
        frozen = f"{before}\n{after}"
        had = [s for s in statements_of(start) if isinstance(s, IMPORTS)]
        if not (had or any(name in code for name in _LIBRARIES)):
            return code
        missing = self.unresolved(code) | self.unresolved(frozen)
        missing -= syntax.bound(statements_of(frozen)) | syntax.bound(statements_of(code))
        imports = [ast.unparse(s) for s in had if syntax.bound([s]) & missing]
        if missing := missing - syntax.bound(had):
            imports += [ast.unparse(s) for s in had if s.names[0].name == "*"]
            if not re.search(r"import\s+\*", code + frozen):  # which may be where a name comes from
                imports += [_LIBRARIES[name] for name in sorted(missing & _LIBRARIES.keys())]
        if not (imports := [line for line in imports if line not in _lines(code)]):
            return code
        leading = list(takewhile(_must_lead, statements_of(code)))
        at = syntax.lines_of(leading[-1]).stop if leading else 0
        return "\n".join([*_lines(code)[:at], *imports, *_lines(code)[at:]])


def _without_copies(code: str, before: str, after: str) -> str:
    """Less the frozen statements that a reply repeats at its start or its end."""
    statements, copied = statements_of(code), set[int]()
    for frozen, run in ((before, statements), (after, statements[::-1])):
        copies = set(map(syntax.without_docstring, statements_of(frozen)))
        for statement in run if copies else ():
            if syntax.without_docstring(statement) in copies:
                copied.update(syntax.lines_of(statement))
            elif not isinstance(statement, IMPORTS) and not _is_text(statement):
                break
    for statement in statements:
        if statement.col_offset:  # it shares a line, which therefore stays
            copied.discard(statement.lineno - 1)
    kept = (line for number, line in enumerate(_lines(code)) if number not in copied)
    return "\n".join(kept) if copied else code


def _lines(code: str) -> list[str]:
    """As Python counts them."""
    return re.split(r"\r\n?|\n", code)


def _is_text(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)


def _must_lead(statement: ast.stmt) -> bool:
    return _is_text(statement) or getattr(statement, "module", None) == "__future__"


def _stub(statement: ast.stmt) -> ast.stmt | None:
    stub = copy(statement)
    if isinstance(stub, DEFINITIONS):
        docstring = stub.body[:1] if ast.get_docstring(stub) else []
        members = map(_stub, stub.body if isinstance(stub, ast.ClassDef) else ())
        stub.body = [*docstring, *(list(filter(None, members)) or [ast.Expr(ast.Constant(...))])]
    elif isinstance(stub, ast.Assign | ast.AnnAssign | ast.Return):
        stub.value = ast.Constant(...)
    elif not isinstance(stub, IMPORTS):
        return None
    return stub
