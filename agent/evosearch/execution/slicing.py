"""Removes from an evaluator's source the code that only `instances` and `score` need.

What is left runs beside the candidate, which therefore cannot call `score` or read its answers.
"""

import ast
import symtable
from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path

from evosearch.execution import syntax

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


def imported_from(module: str, files: Iterable[Path]) -> set[str]:
    """The names that these files take from a module."""
    names, texts = set[str](), (file.read_text("utf-8-sig", errors="replace") for file in files)
    for node in syntax.nodes_of(
        s for text in texts if module in text for s in syntax.statements_of(text)
    ):
        match node:
            case ast.ImportFrom(source, aliases) if source == module:
                names.update(alias.name for alias in aliases)
            case ast.Attribute(ast.Name(source), name) if source == module:
                names.add(name)
    return names.difference(SCORING)


def _dependencies(uses: Mapping[ast.stmt, set[str]]) -> dict[str, set[str]]:
    """For each name, those used by the statements that bind it or that may fill it in."""
    definitions = {s.name: s for s in uses if isinstance(s, syntax.DEFINITIONS)}
    calls = {name: uses[definition] for name, definition in definitions.items()}
    rebound = {
        n for node in syntax.nodes_of(uses) if isinstance(node, ast.Global) for n in node.names
    }
    variables = syntax.bound(s for s in uses if not _is_fixed(s)) | rebound
    depends, drawn = defaultdict[str, set[str]](set), set[str]()
    for statement, used in uses.items():
        bound, changed = syntax.bound([statement]), set[str]()
        if isinstance(statement, syntax.DEFINITIONS):
            changed = _reached(syntax.read(statement.decorator_list), calls)
        elif not isinstance(statement, (ast.Assert, *syntax.IMPORTS)):
            reached = _reached(used, calls)
            run = [statement, *(definitions[name] for name in reached & definitions.keys())]
            changed = (
                _changed(run, used)
                if isinstance(statement, ast.Assign | ast.AnnAssign)
                else reached
            )
            if any("random" in vars(node).values() for node in syntax.nodes_of(run)):
                used, drawn = used | drawn, drawn | bound  # it draws what earlier ones have left
        for name in bound | (changed & variables):
            depends[name] |= used | (set() if isinstance(statement, syntax.IMPORTS) else bound)
    return depends


def _changed(run: list[ast.stmt], arguments: set[str]) -> set[str]:
    """The names whose values this code may change, by a method or by assigning to a part."""
    names = set[str]()
    for node in syntax.nodes_of(run):
        match node:
            case ast.Global(declared):
                names.update(declared)
            case ast.Call(ast.Attribute(owner)) | ast.Call(ast.Name("next"), [owner, *_]):
                names |= syntax.read([owner])
            case ast.Attribute(owner, ctx=ast.Store()) | ast.Subscript(owner, ctx=ast.Store()):
                names |= syntax.read([owner])
    parameters = {node.arg for node in syntax.nodes_of(run) if isinstance(node, ast.arg)}
    return names | arguments if names & parameters else names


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


def _is_fixed(statement: ast.stmt) -> bool:
    """Whether it binds a name to something that other statements do not fill in."""
    is_constant = isinstance(getattr(statement, "value", None), ast.Constant)
    return is_constant or isinstance(statement, (*syntax.DEFINITIONS, *syntax.IMPORTS))
