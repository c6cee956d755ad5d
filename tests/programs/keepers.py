"""Keeps dpnp arrays in each way that Python has, and prints what syclscope.kept_by() makes of them."""

import collections
import ctypes
import json
import weakref

import dpnp
import syclscope


def array():
    return dpnp.empty(1024)


class Slotted:
    __slots__ = ["__weakref__", "inner"]
    shared = (array(), array())

    @property
    def trap(self):
        raise SystemExit("a property was run")


def closure():
    captured = [array() for _ in range(3)]
    return lambda: captured


def work():
    log = [{"step": step, "error": array()[:1]} for step in range(4)]
    local = array()
    owner = Slotted()
    is_alive = weakref.ref(owner)
    print(
        json.dumps(
            {keeper.name or "": keeper.what for keeper in syclscope.kept_by(100)}
        )
    )
    del owner
    assert is_alive() is None, "the search kept a variable's value"
    return log, local


slotted = Slotted()
slotted.inner = collections.deque(array() for _ in range(5))
callback = closure()
by_request = {f"request {number}": array() for number in range(40)}
layers = [{"cache": [array() for _ in range(3)]} for _ in range(2)]
# As an extension module would keep one.
ctypes.pythonapi.Py_IncRef(ctypes.py_object(dpnp.empty(4096)))
work()
