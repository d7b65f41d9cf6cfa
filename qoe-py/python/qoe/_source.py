"""What the text of a loop says of its variables. Pure, but for reading the text."""

import ast
import functools
import itertools
import linecache
import sys
from collections.abc import Iterable, Iterator
from types import CodeType, FrameType
from typing import NamedTuple

_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
_STATEMENTS = (ast.stmt, ast.ExceptHandler, ast.match_case)
_SCOPES = (*_FUNCTIONS, ast.ClassDef)
_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)

_CHANGING_METHODS = frozenset(
    "append appendleft extend extendleft insert add update setdefault pop popleft popitem remove "
    "discard clear sort reverse fill subtract rotate read readline".split()
)
_CHANGING_FUNCTIONS = frozenset({"heappush", "heappop", "heappushpop", "insort", "shuffle", "next"})

_SHOWING_FUNCTIONS = frozenset({"print", "pprint", "debug", "info", "warning"})

# Around `steps`, these would count or pair from the start again in a resumed run.
_COUNTING_FUNCTIONS = frozenset(
    "enumerate zip islice accumulate pairwise batched list tuple sorted reversed".split()
)

Loop = ast.For | ast.While


class LoopText(NamedTuple):
    """The names in one `for` or `while` statement."""

    # Assigned in one turn, and read in the next.
    carried: frozenset[str]
    # Assigned in the loop and read after it, or assigned by functions that it may call.
    left: frozenset[str]
    # Those whose objects it changes in place, as by `name.append(x)` or `name[i] = x`.
    changed: frozenset[str]
    # Read in its body before they are assigned.
    named: frozenset[str]
    # Read in its first line.
    heading: frozenset[str]
    # All that it assigns.
    assigned: frozenset[str]
    # The attributes that it names, and the functions that it calls.
    attributes: frozenset[str]
    # A function around the call of `steps` that has a count of its own.
    counter: str | None
    # Whether to leave it early is the same as to have no more turns.
    can_be_skipped: bool
    # Whether it runs through all of a `range` from 0.
    counts_from_zero: bool


class NoSourceError(Exception):
    """The text of the code cannot be had."""


def loop_headed_at(frame: FrameType) -> LoopText | None:
    """The `for` statement whose first line the frame is running."""
    return _describe(frame.f_code, frame.f_lineno, is_heading=True)


def loop_around(frame: FrameType) -> LoopText | None:
    """The innermost loop whose body the frame is running."""
    return _describe(frame.f_code, frame.f_lineno, is_heading=False)


def cases_around(frame: FrameType) -> frozenset[str]:
    """The variables of the `for` statements whose bodies the frame is running."""
    return _cases(frame.f_code.co_filename, frame.f_code, frame.f_lineno)


@functools.lru_cache(maxsize=256)
def _cases(file: str, _code: CodeType, line: int) -> frozenset[str]:
    loops = [it for it in _scope_and_statements(_tree(file), line) if isinstance(it, ast.For)]
    return frozenset(_stored(it.target for it in loops if line > _lines(it.iter)[1]))


class Uses(NamedTuple):
    """What some statements do with names, other than to show their values."""

    computed_with: set[str]
    # For each name that is assigned with no computation, as in `u = state["u"]`: from which.
    taken_from: dict[str, set[str]]


def uses_since(frame: FrameType, line: int) -> Uses:
    """Those between a line and the one that the frame is running."""
    return _uses(frame.f_code.co_filename, frame.f_code, line, frame.f_lineno)


@functools.lru_cache(maxsize=256)
def _uses(file: str, _code: CodeType, first: int, last: int) -> Uses:
    uses = Uses(set(), {})
    waiting = list(ast.iter_child_nodes(_scope_and_statements(_tree(file), last)[0]))
    while waiting:
        node = waiting.pop()
        is_between = first < _lines(node)[0] and _lines(node)[1] < last
        if isinstance(node, ast.expr):
            uses.computed_with.update(_loaded([node]) if is_between else ())
        elif isinstance(node, ast.Assign) and is_between and _stored([node]) and _is_a_part(node):
            uses.taken_from.update(dict.fromkeys(_stored([node]), _loaded([node])))
        elif not isinstance(node, _SCOPES) and not _only_shows(node):
            waiting += ast.iter_child_nodes(node)
    return uses


def _only_shows(node: ast.AST) -> bool:
    is_call = isinstance(node, ast.Expr) and _called(node.value) in _SHOWING_FUNCTIONS
    return is_call or isinstance(node, ast.Assert)


def _is_a_part(node: ast.AST) -> bool:
    return not any(
        isinstance(it, ast.Call | ast.operator | ast.cmpop | ast.unaryop) for it in ast.walk(node)
    )


@functools.lru_cache(maxsize=8)
def _parse(text: str) -> ast.Module:
    return ast.parse(text)


def _tree(file: str) -> ast.Module:
    text = "".join(linecache.getlines(file))
    if not text and file == "<string>" and sys.argv[:1] == ["-c"]:
        text = sys.orig_argv[-len(sys.argv)]
    if not text:
        raise NoSourceError
    try:
        return _parse(text)
    except SyntaxError:
        raise NoSourceError from None


# Code objects of different files can be equal, so the file is part of the key.
def _describe(code: CodeType, line: int, is_heading: bool) -> LoopText | None:
    return _describe_in(code.co_filename, code, line, is_heading)


@functools.lru_cache(maxsize=256)
def _describe_in(file: str, _code: CodeType, line: int, is_heading: bool) -> LoopText | None:
    tree = _tree(file)
    around = _scope_and_statements(tree, line)
    loops = [node for node in around if isinstance(node, Loop)]
    if not loops:
        return None
    loop = loops[-1]
    head = loop.iter if isinstance(loop, ast.For) else loop.test
    if is_heading and not (isinstance(loop, ast.For) and line <= (head.end_lineno or line)):
        return None
    own = list(_own_nodes([loop]))
    assigned = _stored([loop])
    targets = _stored([loop.target]) if isinstance(loop, ast.For) else set()
    read_first = _read_first(loop.body, set(targets))
    if isinstance(loop, ast.While):
        read_first |= _loaded([head])
    has_return = any(isinstance(it, ast.Return) for it in own)
    has_jump = has_return or any(isinstance(it, ast.Break | ast.Continue) for it in own)
    return LoopText(
        carried=frozenset(assigned & read_first),
        left=frozenset(
            assigned & _read_later(around[: around.index(loop) + 1])
            | _declared(tree, ast.Global)
            | _declared(around[0], ast.Nonlocal)
        ),
        changed=frozenset(filter(None, map(_changed_name, own))) & (read_first | _loaded([head])),
        named=frozenset(read_first),
        heading=frozenset(_loaded([head])),
        assigned=frozenset(assigned),
        attributes=frozenset(filter(None, map(_attribute, ast.walk(loop)))),
        counter=_counter(head),
        can_be_skipped=not loop.orelse and not has_return,
        counts_from_zero=_called(head) == "range" and len(head.args) == 1 and not has_jump,  # type: ignore[attr-defined]
    )


def _scope_and_statements(tree: ast.Module, line: int) -> list[ast.AST]:
    """The innermost scope that has the line, and then its statements that have it."""
    around: list[ast.AST] = [tree]
    for node in _statements_around(tree, line):
        around = [node] if isinstance(node, _SCOPES) else [*around, node]
    return around


def _statements_around(node: ast.AST, line: int) -> Iterator[ast.AST]:
    for child in ast.iter_child_nodes(node):
        first = child.pattern if isinstance(child, ast.match_case) else child
        last = child.body[-1] if isinstance(child, ast.match_case) else child
        if isinstance(child, _STATEMENTS) and _lines(first)[0] <= line <= _lines(last)[1]:
            yield child
            yield from _statements_around(child, line)


def _lines(node: ast.AST) -> tuple[int, int]:
    return getattr(node, "lineno", 0), getattr(node, "end_lineno", 0)


def _own_nodes(nodes: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """Those that are not within a function, a class or a comprehension."""
    for node in nodes:
        yield node
        if not isinstance(node, _SCOPES + _COMPREHENSIONS):
            yield from _own_nodes(ast.iter_child_nodes(node))


def _stored(nodes: Iterable[ast.AST]) -> set[str]:
    names = (it for it in _own_nodes(nodes) if isinstance(it, ast.Name))
    return {name.id for name in names if isinstance(name.ctx, ast.Store)}


def _loaded(nodes: Iterable[ast.AST]) -> set[str]:
    """The names of this scope that are read, also from within inner ones."""
    names: set[str] = set()
    for node in nodes:
        inner = _loaded(ast.iter_child_nodes(node))
        if isinstance(node, _FUNCTIONS):
            inner -= {it.arg for it in ast.walk(node.args) if isinstance(it, ast.arg)}
            inner -= _stored(ast.iter_child_nodes(node))
        elif isinstance(node, _COMPREHENSIONS):
            inner -= _stored(generator.target for generator in node.generators)
        elif isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Store):
            inner.add(node.id)
        elif isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name):
            inner.add(node.target.id)
        names |= inner
    return names


def _declared(scope: ast.AST, kind: type[ast.Global | ast.Nonlocal]) -> set[str]:
    return {name for node in ast.walk(scope) if isinstance(node, kind) for name in node.names}


def _read_later(around: list[ast.AST]) -> set[str]:
    """The names that may be read after the last of these nested nodes, before they are assigned."""
    inner_scopes = [
        it for it in _own_nodes(ast.iter_child_nodes(around[0])) if isinstance(it, _SCOPES)
    ]
    read, defined = _loaded([*inner_scopes, *getattr(around[-1], "orelse", ())]), set[str]()
    for parent, child in reversed(list(itertools.pairwise(around))):
        for _, block in ast.iter_fields(parent):
            if isinstance(block, list) and isinstance(child, ast.stmt) and child in block:
                # A jump may pass over what follows within a loop or a `try`.
                is_sure = parent is around[0] or not any(
                    isinstance(it, Loop | ast.Try) for it in around[:-1]
                )
                read |= _read_first(
                    block[block.index(child) + 1 :], defined if is_sure else set(defined)
                )
        if isinstance(parent, Loop | ast.Try):
            read |= _read_first([parent], set(defined))
    return read


def _read_first(body: list[ast.stmt], defined: set[str]) -> set[str]:
    """The names that may be read before they are assigned. `defined` gets those that surely are."""
    read: set[str] = set()
    for statement in body:
        if isinstance(statement, ast.If):
            read |= _loaded([statement.test]) - defined
            defined |= _stored([statement.test])
            one, other = set(defined), set(defined)
            read |= _read_first(statement.body, one) | _read_first(statement.orelse, other)
            defined |= one & other
        elif isinstance(statement, ast.For):
            read |= _loaded([statement.iter, *statement.orelse]) - defined
            read |= _read_first(statement.body, defined | _stored([statement.target]))
        elif isinstance(statement, ast.While):
            read |= _loaded([statement.test, *statement.orelse]) - defined
            read |= _read_first(statement.body, set(defined))
        elif isinstance(statement, ast.With):
            read |= _loaded(statement.items) - defined
            defined |= _stored(statement.items)
            read |= _read_first(statement.body, defined)
        elif isinstance(statement, ast.Try):
            for handler in statement.handlers:
                read |= _read_first(handler.body, set(defined))
            read |= _read_first(statement.body + statement.orelse, set(defined))
            read |= _read_first(statement.finalbody, defined)
        else:
            read |= _loaded([statement]) - defined
            if isinstance(statement, ast.Assign | ast.AnnAssign):
                defined |= _stored([statement])
    return read


def _called(node: ast.AST) -> str | None:
    if not isinstance(node, ast.Call):
        return None
    return getattr(node.func, "id", None) or getattr(node.func, "attr", None)


def _attribute(node: ast.AST) -> str | None:
    return node.attr if isinstance(node, ast.Attribute) else _called(node)


def _changed_name(node: ast.AST) -> str | None:
    target: ast.AST | None = None
    if isinstance(node, ast.Subscript | ast.Attribute) and not isinstance(node.ctx, ast.Load):
        target = node
    elif isinstance(node, ast.AugAssign):
        target = node.target
    elif isinstance(node, ast.Call):
        called = _called(node) or ""
        # PyTorch's methods that work in place end in one underscore.
        is_changing = (
            called in _CHANGING_METHODS or called.endswith("_") and not called.endswith("__")
        )
        target = next((it.value for it in node.keywords if it.arg == "out"), None)
        if target is None and called in _CHANGING_FUNCTIONS and node.args:
            target = node.args[0]
        elif target is None and is_changing and isinstance(node.func, ast.Attribute):
            target = node.func
    while isinstance(target, ast.Subscript | ast.Attribute):
        target = target.value
    return target.id if isinstance(target, ast.Name) else None


def _counter(node: ast.AST) -> str | None:
    called = _called(node)
    if called in _COUNTING_FUNCTIONS:
        return called
    if called == "steps" or not isinstance(node, ast.Call):
        return None
    return next(filter(None, map(_counter, node.args)), None)
