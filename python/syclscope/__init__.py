"""Who holds the device memory of this Python process, since when, and from which line.

Call start() before importing dpnp, dpctl or torch, and report() to see.
snapshot() and measure() give the same data as objects.
"""

from ._command import Error
from ._keepers import Keeper, Keepers, kept_by
from ._names import name, scope
from ._recording import mark, start
from ._report import Report, report
from ._snapshot import Finding, Frame, Holder, Peak, Snapshot, measure, snapshot

__all__ = [
    "Error",
    "Finding",
    "Frame",
    "Holder",
    "Keeper",
    "Keepers",
    "Peak",
    "Report",
    "Snapshot",
    "kept_by",
    "mark",
    "measure",
    "name",
    "report",
    "scope",
    "snapshot",
    "start",
]
