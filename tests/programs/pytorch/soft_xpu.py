"""Importing this puts PyTorch's tensors into the allocator that SOFT_XPU names. SOFT_XPU_AS lists its options."""

import ctypes
import os

FIELDS = (
    "allocated peak reserved peak_reserved limit is_expandable is_silent uses_worker"
)


class Shared(ctypes.Structure):
    _fields_ = [(name, ctypes.c_size_t) for name in FIELDS.split()]


options = os.environ.get("SOFT_XPU_AS", "").split()
# Python loads the real one with local scope. The worker needs a function of libtorch's replaced.
library = ctypes.CDLL(
    os.environ["SOFT_XPU"],
    ctypes.RTLD_GLOBAL if "uses_worker" in options else ctypes.RTLD_LOCAL,
)
shared = Shared.in_dll(library, "shared")
for option in options:
    setattr(shared, option, 1)
library.install()
empty_cache = library.empty_cache
