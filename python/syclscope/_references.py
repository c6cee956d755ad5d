"""Finds the shortest way from a variable to each array, and spells it as Python would.

It only follows references that exist, so none of the program's properties or iterators run.
"""

from __future__ import annotations

import collections
import gc
import inspect
import sys
import types
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

_LEAVES = set(map(id, [str, bytes, int, float, complex, bool, type(None), types.CodeType, types.ModuleType]))
_INSTALLED = ("site-packages", "dist-packages", sys.base_prefix + "/lib", "<frozen ")
# Where `nn.Module` keeps what is written as its attributes.
_MODULE_DICTS = ("_modules", "_parameters", "_buffers")
# The keys of a larger dictionary are data, not names.
_MOST_NAMED_KEYS = 32


class Step(NamedTuple):
    text: str
    is_item: bool = False
    """Whether the step leads to one of many similar items, as in a list."""


class Walk:
    """All objects that can be reached from the user's variables, nearest first, and then from libraries'."""

    def __init__(self) -> None:
        # By id: the object, which is kept alive so that its id stays unique, and its parent or the name of its
        # variable.
        self._found: dict[int, tuple[object, object]] = {}
        self._steps: dict[int, dict[int, Step]] = {}
        # The ids of the dictionaries whose keys are attributes.
        self._namespaces: set[int] = set()
        self._queue: collections.deque[object] = collections.deque()

    def __iter__(self) -> Iterator[object]:
        modules = [vars(it) for it in list(sys.modules.values()) if type(it) is types.ModuleType]
        self._found.update((id(it), (it, "")) for it in modules)
        variables = sorted(_variables(modules), key=lambda it: it[1].rpartition(".")[2].startswith("_"))
        for wanted in (False, True):
            for is_installed, name, value in variables:
                if is_installed == wanted:
                    self._add(value, name)
            while self._queue:
                parent = self._queue.popleft()
                yield parent
                for child in gc.get_referents(parent):
                    self._add(child, parent)

    def _add(self, child: object, parent: object) -> None:
        if id(type(child)) not in _LEAVES and id(child) not in self._found:
            self._found[id(child)] = (child, parent)
            self._queue.append(child)

    def parent_of(self, child: object) -> tuple[object | None, Step]:
        """The object that refers to `child`, or None for a variable, and the step from there.

        Call this for a parent before its children.
        """
        parent = self._found[id(child)][1]
        if type(parent) is str:
            return None, Step(parent)
        if id(parent) not in self._steps:
            self._steps[id(parent)] = {id(it): step for step, it in reversed(list(self._steps_from(parent)))}
        return parent, self._steps[id(parent)].get(id(child), Step(f".<{type(child).__name__}>", True))

    def ancestors_of(self, child: object) -> Iterator[object]:
        while type(child := self._found[id(child)][1]) is not str:
            yield child

    def _steps_from(self, parent: Any) -> Iterator[tuple[Step, object]]:
        kind = type(parent)
        for base in (list, tuple, collections.deque):
            if issubclass(kind, base):
                yield from ((Step(f"[{index}]", True), it) for index, it in enumerate(list(base.__iter__(parent))))
        if issubclass(kind, dict):
            yield from self._steps_of_items(list(dict.items(parent)), id(parent) in self._namespaces)
        yield Step(".__class__"), kind
        for name, value in _members(parent):
            yield Step(f".{name}"), value
        # A class shows only a proxy of its dictionary, and an instance may have none until it is asked.
        own = _members_dict(parent)
        if own is not None:
            self._namespaces.add(id(own))
            yield Step(""), own
            yield from self._steps_of_items(list(own.items()), True)

    def _steps_of_items(self, items: list[tuple[Any, Any]], is_namespace: bool) -> Iterable[tuple[Step, object]]:
        for key, value in items:
            if type(key) is not str:
                yield Step(f"[{key}]" if type(key) is int else "[...]", True), value
            elif not is_namespace:
                yield Step(f"[{key!r}]", len(items) > _MOST_NAMED_KEYS), value
            elif key in _MODULE_DICTS:
                self._namespaces.add(id(value))
                yield Step(""), value
            else:
                yield Step(f"[{key}]", True) if key.isdigit() else Step(f".{key}"), value


def _members_dict(parent: object) -> dict[Any, Any] | None:
    if issubclass(type(parent), type):
        return next(iter(gc.get_referents(type.__dict__["__dict__"].__get__(parent))), None)
    try:
        own = object.__getattribute__(parent, "__dict__")
    except AttributeError:
        return None
    return own if type(own) is dict else None


def _members(parent: object) -> Iterator[tuple[str, object]]:
    """Slots, and the fields of functions, methods, cells and tracebacks."""
    for base in type(parent).__mro__:
        for name, member in list(vars(base).items()):
            if type(member) is types.MemberDescriptorType or (base, name) == (types.CellType, "cell_contents"):
                try:
                    yield name, member.__get__(parent)
                except (AttributeError, ValueError):
                    continue


def _variables(modules: list[dict[str, Any]]) -> Iterator[tuple[bool, str, object]]:
    """Yields (belongs to a library, name, value) for each variable: globals first, then locals, outermost first."""
    for namespace in modules:
        name, file = str(namespace.get("__name__")), namespace.get("__file__")
        if name == "__main__":
            lead, is_installed = (f"{Path(file).stem}." if type(file) is str else ""), False
        else:
            lead, is_installed = f"{name}.", type(file) is not str or _is_installed(file)
        if name.partition(".")[0] != __package__:
            yield from ((is_installed, f"{lead}{key}", value) for key, value in list(namespace.items()))
    # No variable here may refer to a frame of ours: that would be a cycle, which keeps all that was found.
    for frame in [it for innermost in sys._current_frames().values() for it in _programs_calls(innermost)]:
        is_installed = _is_installed(frame.f_code.co_filename)
        yield from ((is_installed, f"{frame.f_code.co_name}.{key}", value) for key, value in _locals(frame))


def _is_installed(file: str) -> bool:
    return any(part in file for part in _INSTALLED)


def _programs_calls(frame: types.FrameType | None) -> list[types.FrameType]:
    """The program's function frames, outermost first. Module-level frames are left out, as they have only globals."""
    calls: list[types.FrameType] = []
    while frame:
        if frame.f_code.co_flags & inspect.CO_OPTIMIZED and frame.f_globals.get("__package__") != __package__:
            calls.append(frame)
        frame = frame.f_back
    return calls[::-1]


def _locals(frame: types.FrameType) -> list[tuple[str, object]]:
    variables = frame.f_locals
    items = list(variables.items())
    # Before Python 3.13, `f_locals` is a copy that the frame keeps, which would keep the arrays in it alive. So clear
    # the copy, unless the program also has it from `locals()`. The three expected references are the frame's,
    # `variables` and the argument of `getrefcount`.
    if type(variables) is dict and frame.f_trace is None and sys.getrefcount(variables) <= 3:
        variables.clear()
    return items
