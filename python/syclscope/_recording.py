"""Switches recording on in a process that is already running."""

from __future__ import annotations

import ctypes
import functools
import os
import re
import shlex
import subprocess
import tempfile
from pathlib import Path

from ._command import Error, binary, failure, output_of

# SYCLSCOPE_MARK of syclscope.h.
_MARK = 1
# These libraries read the tracing variables once, perhaps as they are loaded. After that it is too late to set them.
_RUNTIME = re.compile(rb"/(libsycl(?:-preview)?|libur_loader)\.so")
# `syclscope run` needs a command, so it gets this one. The command prints the endpoint and then waits until this
# process ends in any way, which keeps the collector alive for just as long.
_STAND_IN = 'echo "$SYCLSCOPE_ENDPOINT"; exec tail --pid="$0" -s 0.2 -f /dev/null >/dev/null'
# The shell ends at once, so the program has no child of ours to wait for or to warn about.
_DETACHED = '"$0" run -- /bin/sh -c "$1" "$2" &'


def start() -> None:
    """Records this process and the ones that it starts, as `syclscope run` would.

    It does nothing if this process is being recorded already.

    Raises:
        Error: SYCL is loaded already, or the recording cannot be stored.
    """
    if library_path():
        return
    if runtime := _RUNTIME.search(Path("/proc/self/maps").read_bytes()):
        raise Error(
            f"it is too late to start: {runtime[1].decode()} is loaded already. Restart Python or "
            "the kernel, and call syclscope.start() before importing dpnp, dpctl or torch"
        )
    endpoint = _start_collector()
    words = shlex.split(os.fsdecode(output_of("env", SYCLSCOPE_ENDPOINT=endpoint)))
    os.environ.update(word.partition("=")[::2] for word in words if word != "export")
    os.environ["SYCLSCOPE_ON_FULL"] = "wait"
    # Load the library now, so that extension modules that use syclscope.h find it.
    _library()


def mark(name: str) -> None:
    """Names this moment, for the report and `syclscope diff`. Without a recording it does nothing."""
    send(_MARK, c_text(name))


def c_text(text: object) -> bytes:
    return str(text).replace("\0", "\\0").encode(errors="backslashreplace")


def send(note: int, pointer: object) -> None:
    """As `syclscope_send` of syclscope.h."""
    if _library.cache_info().currsize or library_path():
        _library().syclscope_note_v1(note, pointer, ctypes.c_size_t(0))


def library_path() -> str | None:
    """Where libsyclscope.so is, if this process is being recorded."""
    if os.environ.get("XPTI_TRACE_ENABLE") not in ("1", "true"):
        return None
    subscribers = os.environ.get("XPTI_SUBSCRIBERS", "").split(",")
    return next((path for path in subscribers if Path(path).name == "libsyclscope.so"), None)


@functools.cache
def _library() -> ctypes.CDLL:
    return ctypes.CDLL(library_path(), ctypes.RTLD_GLOBAL)


def _start_collector() -> str:
    """Starts a collector that lives as long as this process, and returns its endpoint."""
    with tempfile.TemporaryFile() as errors:
        with subprocess.Popen(
            ["/bin/sh", "-c", _DETACHED, binary(), _STAND_IN, str(os.getpid())],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=errors,
            # Interrupting a cell signals the kernel's whole process group.
            start_new_session=True,
        ) as shell:
            assert shell.stdout
            endpoint = os.fsdecode(shell.stdout.readline()).removesuffix("\n")
        if not endpoint:
            errors.seek(0)
            raise failure(errors.read())
    return endpoint
