"""Who holds the device memory of this Python process, since when, and from which line.

Call start() before importing dpnp, dpctl or torch, and report() to see.
"""

from ._command import Error
from ._keepers import Keeper, Keepers, kept_by
from ._names import name, scope
from ._recording import mark, start
from ._report import Report, report

__all__ = ["Error", "Keeper", "Keepers", "Report", "kept_by", "mark", "name", "report", "scope", "start"]
