"""scikit-learn-intelex fits three models to arrays on the device, and prints those arrays as JSON."""

import ctypes
import json
import logging
import sys

import dpnp
import numpy
from sklearnex.cluster import KMeans
from sklearnex.decomposition import PCA
from sklearnex.linear_model import LinearRegression
from usm_arrays import describe

# It says of each call whether oneDAL ran it.
logging.getLogger("sklearnex").setLevel(logging.INFO)


def main():
    points = numpy.random.default_rng(0).standard_normal((500, 7), dtype=numpy.float32)
    samples, targets = dpnp.asarray(points), dpnp.asarray(points.sum(axis=1))
    predicted = LinearRegression().fit(samples, targets).predict(samples)
    assert numpy.allclose(predicted, points.sum(axis=1), atol=1e-3)
    assert PCA(3).fit(samples).transform(samples).shape == (500, 3)
    assert (
        len(set(KMeans(4, n_init=1, random_state=0).fit(samples).predict(samples))) == 4
    )
    if "leak" in sys.argv:
        # On the CPU, its own results are in ordinary memory.
        lost = dpnp.asarray(PCA(3).fit(samples).transform(samples))  # @lost
        # A reference that is never given back, as from a faulty extension.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(lost))
    print(json.dumps({"arrays": [describe(array) for array in [samples, targets]]}))


main()
