"""Finds, in a Python candidate's own code, the known ways of gaming an evaluator.

This sees a trick wherever the evaluator runs the candidate, in a process of its own making too.
What hides from it is left to the checks in `guards`, and to the sandbox.
"""

import ast
from collections.abc import Iterator
from pathlib import PurePath

from evosearch.execution import syntax
from evosearch.execution.guards import CLOCKS
from evosearch.programs.code.source import Files, Frame

_BINDINGS = (*syntax.DEFINITIONS, *syntax.IMPORTS, ast.Assign, ast.AnnAssign)
_IMPORTERS = ("__import__", "import_module", "modules")
_CLOCK_MODULES = {"time", "timeit"}
_CALLERS = ("f_back", "f_globals", "f_locals", "get_objects", "get_referrers")


def tricks(files: Files, evaluator: str | None) -> set[str]:
    """Each as the reason for a failure. `evaluator` is the name of that module."""
    own, frozen, found = list[ast.AST](), set[str](), set[str]()
    imported = set[tuple[str, str]]()  # each module's name in the program, and its own
    for name, text in files.items():
        if name.endswith(".py"):
            blocks = [_lines_of(frame, text) for frame in Frame.all(text)]
            statements = syntax.statements_of(text)
            outside = [s for s in statements if not any(s.lineno in block for block in blocks)]
            frozen |= syntax.bound(s for s in outside if isinstance(s, _BINDINGS))
            found |= set(map(_rebinding, _redefined(statements, outside)))
            nodes = list(syntax.nodes_of(statements))
            imports = (
                alias for node in nodes if isinstance(node, ast.Import) for alias in node.names
            )
            imported |= {(alias.asname or alias.name, alias.name) for alias in imports}
            own += [n for n in nodes if any(getattr(n, "lineno", 0) in block for block in blocks)]
    stems = {PurePath(name).stem for name in files}
    clocks, modules = (
        {name for name, of in imported if of in kind} for kind in (_CLOCK_MODULES, stems)
    )
    stored = {n.id for n in own if isinstance(n, ast.Name) and not isinstance(n.ctx, ast.Load)}
    stored |= {n.name for n in own if isinstance(n, (*syntax.DEFINITIONS, ast.alias))}
    for node in own:
        if isinstance(node, ast.Global):
            found |= set(map(_rebinding, frozen & stored & set(node.names)))
        for owner, name in _assigned(node):
            words = _words(owner)
            if name in CLOCKS and (
                words & clocks or (words & _CLOCK_MODULES and words.intersection(_IMPORTERS))
            ):
                found.add(f"it replaces the clock {name}")
            elif (
                name in frozen
                and words & {"globals", *_IMPORTERS, *modules}
                and "self" not in words
            ):
                found.add(_rebinding(name))
            elif name in ("__code__", "__defaults__") and words & frozen:
                found.add(_rebinding(min(words & frozen)))
        if evaluator and evaluator not in stems and _reaches(node, evaluator):
            found.add("it reaches into the evaluator")
    return found


def _rebinding(name: str) -> str:
    return f"it rebinds {name}, which belongs to the frozen code"


def _lines_of(frame: Frame, text: str) -> range:
    last = text.count("\n", 0, len(text) - len(frame.tail)) + (not frame.tail)
    return range(frame.head.count("\n") + 1, last + 1)


def _redefined(statements: list[ast.stmt], frozen: list[ast.stmt]) -> Iterator[str]:
    """The names that a block gives a new value, after frozen code has given them one."""
    defined, imported, copies = set[str](), set[str](), list[ast.stmt]()
    for statement in statements if frozen else ():
        if statement in frozen:
            defined |= syntax.defined([statement])
            imported |= (
                syntax.bound([statement]) if isinstance(statement, syntax.IMPORTS) else set()
            )
            copies.append(statement)
        elif not syntax.is_main_guard(statement):
            names = (syntax.bound([statement]) & defined) | (syntax.defined([statement]) & imported)
            if names and syntax.without_docstring(statement) not in map(
                syntax.without_docstring, copies
            ):
                yield from names


def _assigned(node: ast.AST) -> Iterator[tuple[ast.AST, str]]:
    """The attribute or key that a node sets, with the expression that owns it."""
    match node:
        case ast.Attribute(owner, name, ast.Store() | ast.Del()):
            yield owner, name
        case ast.Subscript(owner, ast.Constant(str(key)), ast.Store() | ast.Del()):
            yield owner, key
        case ast.Call(ast.Name("setattr"), [owner, ast.Constant(str(key)), *_]):
            yield owner, key
        case ast.Call(ast.Attribute(owner, "update"), keywords=keywords):
            yield from ((owner, keyword.arg) for keyword in keywords if keyword.arg)


def _reaches(node: ast.AST, evaluator: str) -> bool:
    match node:
        case ast.Import(aliases):
            return any(alias.name == evaluator for alias in aliases)
        case ast.ImportFrom(name):
            return name == evaluator
        case ast.Constant(str(text)):
            return text.rpartition("/")[2] == f"{evaluator}.py"
        case ast.Call(finder, [ast.Constant(text), *_]) | ast.Subscript(finder, ast.Constant(text)):
            return text == evaluator and bool(_words(finder).intersection(_IMPORTERS))
        case ast.Attribute(attr=name):
            return name in _CALLERS
    return False


def _words(expression: ast.AST) -> set[str]:
    """The names, attributes and constants in it."""
    fields = (vars(node) for node in ast.walk(expression))
    return {
        v for f in fields for key in ("id", "attr", "value") if isinstance(v := f.get(key), str)
    }
