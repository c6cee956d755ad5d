"""Names for arrays, and scopes for the phases of a program."""

from __future__ import annotations

import ctypes
import functools
import inspect
import types
from collections.abc import Callable, Generator
from typing import Any, TypeVar, cast

from ._recording import c_text, library_path, send

_Array = TypeVar("_Array")
_Function = TypeVar("_Function", bound=Callable[..., Any])

# The values of `enum syclscope_note` in syclscope.h.
_NAME, _SCOPE_BEGIN, _SCOPE_END = 7, 8, 9


class _Named(ctypes.Structure):
    _fields_ = (("pointer", ctypes.c_void_p), ("bytes", ctypes.c_size_t), ("name", ctypes.c_char_p))


def name(array: _Array, name: str) -> _Array:
    """Names the memory of a PyTorch tensor, of a dpnp, dpctl or JAX array, or at an address.

    A view names all the memory that it shares. Without a recording it does nothing.

    Returns:
        `array`, so that this call can wrap the expression that makes the array.
    """
    if library_path():
        address, size = memory_of(array)
        send(_NAME, ctypes.byref(_Named(address, size, c_text(name))))
    return array


def memory_of(array: Any) -> tuple[int, int]:
    """An address in the array's memory, and the size or else 0. The address is 0 if there is no memory to name."""
    try:
        if isinstance(array, int):
            return array, 0
        if hasattr(array, "untyped_storage"):
            storage = array.untyped_storage()
            return storage.data_ptr(), storage.nbytes()
        if hasattr(array, "unsafe_buffer_pointer"):
            return array.unsafe_buffer_pointer(), array.nbytes
        return array.__sycl_usm_array_interface__["data"][0], 0
    # Each library has its own error for an array that is sparse, sharded or only being traced, and a
    # program that runs without syclscope must run with it.
    except Exception:  # noqa: BLE001
        return 0, 0


class scope:
    """Puts what this thread allocates into a named scope. Scopes nest.

    Use it in a `with` statement, or as a decorator. A generator or a coroutine that is decorated
    is in the scope only while it runs. Without a recording it does nothing.
    """

    def __init__(self, name: str) -> None:
        if callable(name):
            raise TypeError('a scope needs a name: write @syclscope.scope("name")')
        self._name = c_text(name)

    def __enter__(self) -> None:
        send(_SCOPE_BEGIN, self._name)

    def __exit__(self, *exception: object) -> None:
        send(_SCOPE_END, None)

    def __call__(self, function: _Function) -> _Function:
        def call(*args: Any, **kwargs: Any) -> Any:
            with self:
                return function(*args, **kwargs)

        def generate(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
            return (yield from self._around_each_step(function(*args, **kwargs)))

        async def wait(*args: Any, **kwargs: Any) -> Any:
            return await types.coroutine(generate)(*args, **kwargs)

        wrapper: Callable[..., Any] = call
        if inspect.isgeneratorfunction(function):
            wrapper = generate
        elif inspect.iscoroutinefunction(function):
            wrapper = wait
        return cast(_Function, functools.wraps(function)(wrapper))

    def _around_each_step(self, steps: Generator[Any, Any, Any]) -> Generator[Any, Any, Any]:
        resume: Callable[[Any], Any] = steps.send
        # Values pass through this list, so that no variable here keeps an array alive.
        passed: list[Any] = [None]
        while True:
            try:
                with self:
                    passed.append(resume(passed.pop()))
            except StopIteration as end:
                return end.value
            try:
                passed.append((yield passed.pop()))
                resume = steps.send
            except BaseException as error:  # noqa: BLE001
                passed.append(error)
                resume = steps.throw
