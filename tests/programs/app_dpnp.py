"""dpnp runs a few steps of an iteration, and prints the arrays that it then holds as JSON.

With `stop` it ends there, and frees nothing. With `leak` it loses an array.
"""

import ctypes
import json
import os
import sys

import dpnp
import numpy
from usm_arrays import describe


def main():
    matrix = dpnp.asarray(numpy.ones((300, 300), numpy.float32))
    vector = dpnp.asarray(numpy.ones(300, numpy.float32))
    history = dpnp.empty((3, 300), dtype=dpnp.float32, usm_type="host")
    bias = dpnp.asarray(numpy.ones(300, numpy.float32), usm_type="shared")
    for step in range(3):
        vector = matrix @ vector + bias
        history[step] = vector
    # Until then dpnp keeps the arguments of each step alive.
    vector.sycl_queue.wait()
    print(
        json.dumps(
            {"arrays": [describe(array) for array in [matrix, vector, bias, history]]}
        ),
        flush=True,
    )
    if "leak" in sys.argv:
        lost = dpnp.empty(1000, dtype=dpnp.float32)  # @lost
        # A reference that is never given back, as from a faulty extension.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(lost))
    if "stop" in sys.argv:
        os._exit(0)


main()
