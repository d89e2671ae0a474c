"""Cuts out of an evaluator's source all that only `instances` and `score` need.

What is left runs beside the candidate, which therefore cannot call `score` or read its answers.
"""

import ast
import symtable
from collections import defaultdict
from collections.abc import Iterable, Mapping

from evosearch.programs import syntax

SCORING = ("instances", "score")


def without_scoring(source: bytes, needed: Iterable[str]) -> list[ast.stmt]:
    """The statements that stay. They keep all that the `needed` names depend on."""
    statements = [s for s in syntax.parse(source) if not syntax.is_main_guard(s)]
    uses = {statement: _global_names(statement) for statement in statements}
    binds = {statement: syntax.bound([statement]) for statement in statements}
    depends = _dependencies(uses)
    # Such as a change to `sys.path`, without which an import would fail.
    set_up = (uses[s] for s in statements if uses[s] & {"os", "sys"} and not binds[s])
    kept = _reached(set(needed).union(*set_up), depends)
    imported = syntax.bound(s for s in statements if isinstance(s, syntax.IMPORTS))
    scoring = _reached(SCORING, depends) & set().union(*binds.values()) - kept
    gone = scoring - imported
    staying: list[ast.stmt] = []
    for _ in range(2):  # a function can use a name that is bound further down
        staying.clear()
        for statement in statements:
            if binds[statement] & kept or not (uses[statement] | binds[statement]) & gone:
                staying.append(statement)
            else:
                gone |= binds[statement] - imported
    unused = scoring.difference(*map(uses.__getitem__, staying))
    return [s for s in staying if not (binds[s] and binds[s] <= unused)]


def imported_from(module: str, programs: Iterable[str]) -> set[str]:
    """The names that programs take from a module."""
    names = set[str]()
    for node in syntax.nodes_of(s for text in programs for s in syntax.statements_of(text)):
        match node:
            case ast.ImportFrom(source, aliases) if source == module:
                names.update(alias.name for alias in aliases)
            case ast.Attribute(ast.Name(source), name) if source == module:
                names.add(name)
    return names


def _dependencies(uses: Mapping[ast.stmt, set[str]]) -> dict[str, set[str]]:
    """For each name, those used by the statements that bind it or that may fill it in."""
    definitions = {s.name: uses[s] for s in uses if isinstance(s, syntax.DEFINITIONS)}
    rebound = {
        n for node in syntax.nodes_of(uses) if isinstance(node, ast.Global) for n in node.names
    }
    variables = syntax.bound(s for s in uses if not _is_fixed(s)) | rebound
    depends = defaultdict[str, set[str]](set)
    for statement, used in uses.items():
        bound = syntax.bound([statement])
        for name in bound | (_reached(_run_at_import(statement), definitions) & variables):
            depends[name] |= used | (set() if isinstance(statement, syntax.IMPORTS) else bound)
    return depends


def _reached(names: Iterable[str], edges: Mapping[str, set[str]]) -> set[str]:
    reached, unseen = set[str](), list(names)
    while unseen:
        if (name := unseen.pop()) not in reached:
            reached.add(name)
            unseen += edges.get(name, ())
    return reached


def _global_names(statement: ast.stmt) -> set[str]:
    """Those that it reads from the module. A local variable named `score` is not one."""
    tables, names = [symtable.symtable(ast.unparse(statement), "evaluator", "exec")], set[str]()
    while tables:
        tables += (table := tables.pop()).get_children()
        names |= {
            s.get_name()
            for s in table.get_symbols()
            if s.is_global() and (s.is_referenced() or s.is_declared_global())
        }
    return names


def _run_at_import(statement: ast.stmt) -> set[str]:
    """The names through which it may change a variable that it does not bind."""
    match statement:
        case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
            return syntax.read(statement.decorator_list)
        case ast.Assign(targets):
            return syntax.read(targets)
        case ast.AnnAssign() | ast.Assert():
            return set()
    return syntax.read([statement])


def _is_fixed(statement: ast.stmt) -> bool:
    """Whether it binds a name to something that other statements do not fill in."""
    is_constant = isinstance(getattr(statement, "value", None), ast.Constant)
    return is_constant or isinstance(statement, (*syntax.DEFINITIONS, *syntax.IMPORTS))
