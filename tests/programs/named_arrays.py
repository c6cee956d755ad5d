"""Names dpnp's arrays, in scopes of every form. Each array has a size of its own, and is kept to the end."""

import asyncio
import contextlib
import os
from collections.abc import Generator

import dpnp
import syclscope

kept = []


def make(size: int) -> dpnp.ndarray:
    kept.append(dpnp.empty(size, dtype="uint8"))
    return kept[-1]


@syclscope.scope("load")
def load() -> None:
    syclscope.name(make(100)[10:20], "weights\0\ud800")
    raise KeyError


@syclscope.scope("batches")
def batches() -> Generator[dpnp.ndarray, int, None]:
    size = yield make(200)
    try:
        yield make(size)
    except KeyError:
        yield make(203)


@syclscope.scope("serve")
async def serve() -> int:
    await asyncio.sleep(0)
    return make(300).size


async def beside() -> None:
    make(400)


async def main() -> None:
    assert await asyncio.gather(serve(), beside()) == [300, None]


with contextlib.suppress(KeyError), syclscope.scope("setup"):
    load()
steps = batches()
next(steps)
make(201)
steps.send(202)
steps.throw(KeyError())
asyncio.run(main())
assert syclscope.name("no array", "ignored") == "no array"
os._exit(0)
