"""Runs the `syclscope` binary that was installed with this module."""

import functools
import os
import shutil
import subprocess
from importlib import metadata
from pathlib import Path


class Error(RuntimeError):
    """syclscope cannot do what was asked. The message says what to do about it."""


@functools.cache
def binary() -> Path:
    """Finds the binary beside this module first, since a notebook's kernel often lacks its environment on PATH."""
    # `pip install --target` moves the binary after it has listed the files.
    moved = Path(__file__).parent.parent / "bin/syclscope"
    wheel = next(iter(metadata.distributions(name="syclscope")), None)
    listed = (file for file in (wheel and wheel.files) or [] if file.name == "syclscope")
    for path in (moved, *(Path(file.locate()) for file in listed if file.parent.name == "bin")):
        if path.is_file():
            return path
    # A module that is imported from a checkout has no wheel.
    if on_path := shutil.which("syclscope"):
        return Path(on_path)
    raise Error("the syclscope binary is missing; install the wheel again")


def output_of(*arguments: str, **variables: str) -> bytes:
    done = subprocess.run(
        [binary(), *arguments],
        env={**os.environ, "NO_COLOR": "1", **variables},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        check=False,
    )
    if done.returncode != 0:
        raise failure(done.stderr)
    return done.stdout


def failure(errors: bytes) -> Error:
    message = errors.decode(errors="replace").strip().removeprefix("syclscope: ")
    return Error(message or "syclscope was killed")
