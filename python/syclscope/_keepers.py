"""Says which variables keep the live allocations alive."""

from __future__ import annotations

import bisect
import collections
import csv
import functools
import io
import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ._command import output_of
from ._names import memory_of
from ._references import Step, Walk
from ._report import caught_up_pid

# A longer chain of references, as down a linked list, is named by its first steps only.
_MOST_STEPS = 24


@dataclass(frozen=True)
class Keeper:
    """A variable, or something in one, and the memory that it keeps alive."""

    name: str | None
    """Such as `train.history` or `train.model.layers[*].cache`. None for what Python cannot see."""
    what: str
    """Such as `a list of 400 tensors`."""
    bytes: int
    count: int
    """The number of allocations. Views of one array count once."""
    made_by: str
    """The holder that allocated most of it, as the findings name it."""
    is_growing: bool
    """Whether a `growth` finding is about this memory."""

    def __str__(self) -> str:
        growing = ", growing" if self.is_growing else ""
        lead = f"{self.name}, {self.what}" if self.name else self.what
        return f"{lead}: {_size(self.bytes)}{growing}\n  made by {self.made_by}"


class Keepers(list[Keeper]):
    """A list that prints as text."""

    def __repr__(self) -> str:
        text = "\n".join(map(str, self)) or "no device memory is live"
        return "".join(it if it.isprintable() or it == "\n" else ascii(it)[1:-1] for it in text)


def kept_by(limit: int = 10) -> Keepers:
    """Follows Python's references from this process's live memory back to names. What grows comes first.

    It knows PyTorch's tensors, with their gradients and autograd graphs, and the arrays of dpnp,
    dpctl and JAX. It leaves a mark named `kept_by`.

    Raises:
        Error: This process is not being recorded, or has not used SYCL yet.
    """
    search = _Search(_live_allocations(caught_up_pid("kept_by")))
    keepers = sorted(search.keepers(), key=lambda keeper: (not keeper.is_growing, -keeper.bytes))
    return Keepers(keepers[:limit])


class _Allocation(NamedTuple):
    address: int
    bytes: int
    holder: str
    is_growing: bool


def _live_allocations(pid: str) -> list[_Allocation]:
    findings = json.loads(output_of("show", pid, "--json"))["processes"][-1]["findings"]
    sites = (it["call_site"] for it in findings if it["kind"] == "growth" and it["growth"]["ongoing"])
    growing = {(site["function"], str(site["line"])) for site in sites if site}
    table = output_of("export", pid, "--format", "csv", "--output", "-").decode("utf-8-sig")
    return sorted(
        _Allocation(
            int(row["address"], 16), int(row["bytes"]), row["holder"], (row["function"], row["line"]) in growing
        )
        for row in csv.DictReader(io.StringIO(table, newline=""))
        if not row["freed_micros"]
    )


@dataclass(eq=False)
class _Place:
    """The objects that one expression stands for, such as `model.layers[*].cache`, where `[*]` is any item."""

    parent: _Place | None
    step: Step
    objects: dict[int, type] = field(default_factory=dict)
    spellings: set[str] = field(default_factory=set)
    children: dict[str, _Place] = field(default_factory=dict)

    def child(self, step: Step) -> _Place:
        key = "[*]" if step.is_item else step.text
        if key not in self.children:
            self.children[key] = _Place(self, step)
        self.children[key].spellings.add(step.text)
        return self.children[key]

    def way(self) -> list[_Place]:
        return [*self.parent.way(), self] if self.parent else []

    def keeper(self) -> _Place:
        """The container on the path to this place that branches the most, such as a list of all the arrays."""
        spread = [(len(it.objects) / len(it.parent.objects), it.parent) for it in self.way()[1:] if it.parent]
        most, container = max(spread, key=lambda pair: pair[0], default=(1, self))
        return container if most > 1 else self

    def name(self) -> str:
        return "".join("[*]" if len(it.spellings) > 1 else it.step.text for it in self.way())


class _Search:
    def __init__(self, allocations: list[_Allocation]) -> None:
        self._allocations = allocations
        self._by_holder = _bytes_by_holder(allocations)
        self._walk = Walk()
        self._root = _Place(None, Step(""))
        self._places: dict[int, _Place] = {}
        # For each allocation: the array that leads to it, and how, in words.
        self._arrays: dict[_Allocation, tuple[object, str]] = {}

    def keepers(self) -> Iterator[Keeper]:
        self._find_arrays()
        found = [(self._place_of(array), how, it) for it, (array, how) in self._arrays.items()]
        keeper_of = functools.cache(_Place.keeper)
        kept = collections.defaultdict(list)
        for place, how, allocation in found:
            kept[keeper_of(place), keeper_of(place) is place, how].append(allocation)
        for (place, is_array, how), allocations in kept.items():
            yield self._keeper(place.name(), _describe(place, is_array, how, len(allocations)), allocations)
        unseen = collections.defaultdict(list)
        for allocation in self._allocations:
            if allocation not in self._arrays:
                unseen[allocation.holder].append(allocation)
        for allocations in unseen.values():
            what = f"{_counted(len(allocations), 'allocation')} that no variable leads to"
            yield self._keeper(None, what, allocations)

    def _keeper(self, name: str | None, what: str, allocations: list[_Allocation]) -> Keeper:
        by_holder = _bytes_by_holder(allocations)
        growing = _bytes_by_holder(it for it in allocations if it.is_growing)
        # A variable counts as growing only if it keeps at least a tenth of a growing holder's bytes. That leaves out a
        # variable that has only the latest tensor.
        is_growing = any(size * 10 >= self._by_holder[holder] for holder, size in growing.items())
        [(largest, _)] = by_holder.most_common(1)
        return Keeper(name, what, sum(by_holder.values()), len(allocations), largest, is_growing)

    def _find_arrays(self) -> None:
        tensors = []
        modules: set[int] = set()
        # Keyed by the class's id, since hashing a class could run the program's own metaclass code.
        nouns: dict[int, str | None] = {}
        for found in self._walk:
            kind = type(found)
            noun = nouns[id(kind)] if id(kind) in nouns else nouns.setdefault(id(kind), _noun_of(kind))
            if noun == "module":
                for parameter in _parameters_of(found, modules):
                    self._claim(parameter, found, "parameter")
                    self._claim(parameter.grad if parameter.is_leaf else None, found, "gradient")
            elif noun:
                self._claim(found, found, noun)
                tensors += [found] if noun == "tensor" else []
            if len(self._arrays) == len(self._allocations):
                return
        # Search the autograd graphs last, since they also refer to parameters and other tensors that have names.
        nodes: set[object] = set()
        for tensor in tensors:
            for inner, noun in _tensors_behind(tensor, nodes):
                self._claim(inner, tensor, noun)

    def _claim(self, array: object, named: object, noun: str) -> None:
        address, _ = memory_of(array)
        place = bisect.bisect_left(self._allocations, (address + 1,)) - 1
        if address and place >= 0 and address < (allocation := self._allocations[place]).address + allocation.bytes:
            self._arrays.setdefault(allocation, (named, noun))

    def _place_of(self, array: object) -> _Place:
        unplaced = [array]
        for ancestor in self._walk.ancestors_of(array):
            if id(ancestor) in self._places:
                break
            unplaced.append(ancestor)
        for found in reversed(unplaced):
            parent, step = self._walk.parent_of(found)
            outer = self._root if parent is None else self._places[id(parent)]
            # An object's `__dict__` adds no step to the name.
            is_step = step.text and len(outer.way()) < _MOST_STEPS
            place = self._places[id(found)] = outer.child(step) if is_step else outer
            if is_step:
                place.objects[id(found)] = type(found)
        return self._places[id(array)]


def _noun_of(kind: type) -> str | None:
    def has(name: str) -> bool:
        return any(name in vars(base) for base in kind.__mro__)

    if has("register_parameter") and has("named_modules"):
        return "module"
    if has("untyped_storage") and has("grad_fn"):
        return "tensor"
    return "array" if has("__sycl_usm_array_interface__") or has("unsafe_buffer_pointer") else None


def _parameters_of(module: object, seen: set[int]) -> Iterator[Any]:
    """A module's parameters. They are attributed to the module, even if the path through an optimizer is shorter."""
    if module is not None and id(module) not in seen:
        seen.add(id(module))
        yield from (it for it in list(vars(module).get("_parameters", {}).values()) if it is not None)
        for inner in list(vars(module).get("_modules", {}).values()):
            yield from _parameters_of(inner, seen)


def _tensors_behind(tensor: Any, seen: set[object]) -> Iterator[tuple[object, str]]:
    """A tensor's gradient, and its autograd graph's saved tensors. These stay packed, since unpacking runs hooks."""
    try:
        if tensor.is_leaf:
            yield tensor.grad, "gradient"
        nodes = [tensor.grad_fn]
    # A tensor subclass may raise an error for these attributes.
    except Exception:  # noqa: BLE001
        return
    while nodes:
        node = nodes.pop()
        if node is None or node in seen:
            continue
        seen.add(node)
        nodes += [following for following, _ in node.next_functions]
        for name in (name for name in dir(node) if name.startswith("_raw_saved_")):
            try:
                saved = getattr(node, name)
                for one in saved if isinstance(saved, tuple) else [saved]:
                    yield one.data, "saved tensor"
            # The backward pass has freed the saved tensor, or this release of PyTorch does not expose it.
            except (RuntimeError, AttributeError):
                continue


def _bytes_by_holder(allocations: Iterable[_Allocation]) -> collections.Counter[str]:
    sums = collections.Counter[str]()
    for allocation in allocations:
        sums[allocation.holder] += allocation.bytes
    return sums


def _describe(place: _Place, is_array: bool, noun: str, count: int) -> str:
    kind = next(iter(place.objects.values())).__name__
    if is_array and noun in ("tensor", "array"):
        return _counted(count, noun)
    lead = _counted(len(place.objects), "tensor" if kind == "Tensor" else kind)
    if noun == "saved tensor":
        return f"{lead} whose autograd graph keeps {_counted(count, 'tensor')}"
    return f"{lead} {'of' if noun in ('tensor', 'array') else 'with'} {_counted(count, noun)}"


def _counted(count: int, noun: str) -> str:
    article = "an" if noun[0].lower() in "aeiou" else "a"
    return f"{article} {noun}" if count == 1 else f"{count:,} {noun}s"


def _size(count: int) -> str:
    power = min(max(count.bit_length() - 1, 0) // 10, 4)
    return f"{count / 1024**power:.1f}".removesuffix(".0") + " " + ["B", "KiB", "MiB", "GiB", "TiB"][power]
