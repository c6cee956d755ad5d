"""Makes as many arrays as the first argument says, and leaks as many as the second."""

import ctypes
import sys

import dpnp

made, leaked = map(int, sys.argv[1:])
total = 0.0
for step in range(made):
    array = dpnp.ones(1000, dtype=dpnp.float32)  # @array
    total += float(dpnp.asnumpy(array).sum())
    if step < leaked:
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(array))
print(total)
