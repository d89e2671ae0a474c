"""Answers questions about Python code from its syntax tree, such as which names it defines.

A model's code can be nested more deeply than Python can recurse, so nothing here recurses.
"""

import ast
import warnings
from collections.abc import Iterable, Iterator
from copy import copy
from functools import lru_cache

DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
IMPORTS = (ast.Import, ast.ImportFrom)
_SCOPES = (*DEFINITIONS, ast.Lambda, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)


def parse(code: str | bytes) -> list[ast.stmt]:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(code).body
    except (ValueError, RecursionError, MemoryError) as error:
        raise SyntaxError(str(error)) from None


@lru_cache(8)
def statements_of(code: str) -> list[ast.stmt]:
    """Empty if it does not parse. They are shared, so copy one before changing it."""
    try:
        return parse(code)
    except SyntaxError:
        return []


def nodes_of(statements: Iterable[ast.AST]) -> Iterator[ast.AST]:
    return (node for statement in statements for node in ast.walk(statement))


def bound(statements: Iterable[ast.AST]) -> set[str]:
    """The names that they give a value in their own scope."""
    names, unseen = set[str](), list(statements)
    while unseen:
        match node := unseen.pop():
            case ast.alias():
                names.add(node.asname or node.name.partition(".")[0])
            case ast.Name(ctx=ast.Store() | ast.Del()):
                names.add(node.id)
            case _ if isinstance(node, DEFINITIONS):
                names.add(node.name)
            case _ if not isinstance(node, _SCOPES):
                unseen += ast.iter_child_nodes(node)
    return names


def defined(statements: Iterable[ast.stmt]) -> set[str]:
    """The names that they bind by a definition or an assignment."""
    return bound(s for s in statements if isinstance(s, (*DEFINITIONS, ast.Assign, ast.AnnAssign)))


def read(statements: Iterable[ast.AST]) -> set[str]:
    """The names that they use, in any scope."""
    nodes = nodes_of(statements)
    return {n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Load)}


def structure(statements: Iterable[ast.AST]) -> str:
    """Equal only for equal trees."""
    words = []
    for node in nodes_of(statements):
        words.append(type(node).__name__)
        for _, field in ast.iter_fields(node):
            for value in [len(field), *field] if isinstance(field, list) else [field]:
                # A long integer can be written in hexadecimal, but not in decimal.
                spelt = hex(value) if type(value) is int else value
                words.append(
                    "." if isinstance(value, ast.AST) else f"{type(value).__name__}{spelt!a}"
                )
    return " ".join(words)


def without_docstring(statement: ast.stmt) -> str:
    """Its structure, as a model may copy it."""
    if isinstance(statement, DEFINITIONS) and ast.get_docstring(statement, clean=False) is not None:
        (statement := copy(statement)).body = statement.body[1:]
    return structure([statement])


def lines_of(statement: ast.stmt) -> range:
    """With its decorators, counted from 0."""
    first = min(node.lineno for node in [statement, *getattr(statement, "decorator_list", ())])
    return range(first - 1, statement.end_lineno or first)


def is_main_guard(statement: ast.stmt) -> bool:
    match statement:
        case ast.If(ast.Compare(ast.Name("__name__"), [ast.Eq()]), orelse=[]):
            return True
    return False
