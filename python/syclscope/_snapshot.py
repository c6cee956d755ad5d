"""The report's data as objects, for a notebook's own questions and for tests."""

from __future__ import annotations

import itertools
import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any, Literal

from ._command import Error, output_of
from ._recording import mark
from ._report import caught_up_pid, require_recording

Kind = Literal["device", "shared", "host", "buffer", "image", "physical"]
_Json = dict[str, Any]

_blocks = itertools.count(1)


@dataclass(frozen=True)
class Frame:
    """One place in the program. What is unknown is empty or 0."""

    function: str
    file: str
    line: int


@dataclass(frozen=True)
class Holder:
    """What one line, or one named part of it, holds of one kind of memory on one device."""

    name: str
    bytes: int
    count: int
    device: int | None
    """None for host memory."""
    kind: Kind | None
    call_site: Frame | None = field(repr=False)
    """None in the last row, which stands for all the smaller holders."""
    stack: tuple[Frame, ...] = field(repr=False)
    """The call path that holds the most, innermost frame first."""


@dataclass(frozen=True)
class Peak:
    """The most that was live on one device, or in pinned host memory."""

    device: int | None
    host: bool
    bytes: int
    """With `since`, this includes what was made earlier."""
    seconds: float
    """The time of the peak, from the start of the recording."""
    holders: tuple[Holder, ...]
    """The holders at the peak, largest first. With `since`, only memory that was allocated later counts."""

    @property
    def added_bytes(self) -> int:
        """The part of the peak that was allocated after `since`, or in the `measure()` block."""
        return sum(holder.bytes for holder in self.holders)


@dataclass(frozen=True)
class Finding:
    """Something that is wrong, such as a failed allocation or a use after free."""

    kind: str
    name: str
    bytes: int
    count: int
    advice: str = field(repr=False)
    call_site: Frame | None = field(repr=False)
    stack: tuple[Frame, ...] = field(repr=False)


def _frame(data: _Json) -> Frame:
    return Frame(data["function"], data["file"], data["line"])


def _places(data: _Json) -> tuple[Frame | None, tuple[Frame, ...]]:
    return _frame(data["call_site"]) if data["call_site"] else None, tuple(map(_frame, data["stack"]))


def _holder(data: _Json) -> Holder:
    return Holder(data["name"], data["bytes"], data["count"], data["device"], data["kind"], *_places(data))


def _peak(data: _Json) -> Peak:
    holders = tuple(map(_holder, data["holders"]))
    return Peak(data["device"], data["host"], data["bytes"], data["time_micros"] / 1e6, holders)


def _finding(data: _Json) -> Finding:
    return Finding(data["kind"], data["name"], data["bytes"], data["count"], data["advice"], *_places(data))


class Snapshot:
    """Who held memory at one moment, and the peaks that led up to it."""

    def __init__(self, data: _Json | None = None) -> None:
        self._data = data

    @property
    def data(self) -> _Json:
        """All that `syclscope show --json` says of this process."""
        if self._data is None:
            raise Error("the block has not ended yet; read this after the `with` statement")
        return self._data

    @property
    def holders(self) -> tuple[Holder, ...]:
        """The holders of live memory, largest first. After `measure()`, the holders of what the block left behind."""
        return tuple(map(_holder, self.data["holders"]))

    @property
    def live_bytes(self) -> int:
        """The total bytes of `holders`."""
        return sum(holder.bytes for holder in self.holders)

    @property
    def peaks(self) -> tuple[Peak, ...]:
        """The peak of each device that had memory, and then the host's."""
        return tuple(map(_peak, self.data["stretch_peaks"]))

    @property
    def peak(self) -> Peak:
        """The highest peak of any device, or the host's peak if only the host had memory."""
        return max(self.peaks, key=lambda peak: (not peak.host, peak.bytes), default=Peak(None, False, 0, 0.0, ()))

    @property
    def findings(self) -> tuple[Finding, ...]:
        """The findings that first occurred between `since` and `at`, or in the block. The most important come first."""
        first, last = self.data["since_micros"] or 0, self.data["at_micros"] or self.data["duration_micros"]
        return tuple(_finding(found) for found in self.data["findings"] if first <= found["since_micros"] <= last)

    def __repr__(self) -> str:
        if self._data is None:
            return "Snapshot(of a block that has not ended)"
        return f"Snapshot(peak={self.peak!r}, live_bytes={self.live_bytes}, holders={self.holders[:3]!r})"


def _when(moment: str | float) -> str:
    return moment if isinstance(moment, str) else f"{moment:.6f}s"


def _ask(pid: str, at: str | float, since: str | float | None, device: int | None, kind: Kind | None) -> _Json:
    choices = {"at": _when(at), "since": None if since is None else _when(since), "device": device, "kind": kind}
    flags = [f"--{flag}={value}" for flag, value in choices.items() if value is not None]
    data: _Json = json.loads(output_of("show", pid, "--json", *flags))["processes"][-1]
    # A test must not pass because events were lost.
    if data["incomplete"]:
        raise Error("events were lost, so the figures may be wrong; set SYCLSCOPE_ON_FULL=wait")
    return data


def snapshot(
    at: str | float = "end", *, since: str | float | None = None, device: int | None = None, kind: Kind | None = None
) -> Snapshot:
    """What `report()` shows, as objects. It leaves a mark named `snapshot`.

    Args:
        at: "end" for now, "peak", a mark such as "step#3", or seconds since the start.
        since: Only what was made after this moment.
        device: Only this device, counted from 0.
        kind: Only this kind of memory.

    Raises:
        Error: This process is not being recorded, has no such moment or device, or has lost events.
    """
    return Snapshot(_ask(caught_up_pid("snapshot"), at, since, device, kind))


@contextmanager
def measure(*, device: int | None = None, kind: Kind | None = None) -> Iterator[Snapshot]:
    """Gives the snapshot of a block of code, once that has ended. It counts the memory of all threads.

    The block lies between two marks, such as `block 1` and `block 1 end`.

    Raises:
        Error: As `snapshot()` does.
    """
    require_recording()
    result, start = Snapshot(), f"block {next(_blocks)}"
    end = f"{start} end"

    def finish() -> None:
        result._data = _ask(caught_up_pid(end), end, start, device, kind)

    mark(start)
    try:
        yield result
    except Exception:
        # The block's own error, such as running out of memory, is the one to see.
        with suppress(Error):
            finish()
        raise
    finish()
