"""Usage: frames.py PROBE RELAY SCENARIO. The oracle is the interpreter's own traceback."""

import asyncio
import atexit
import ctypes
import os
import sys
import sysconfig
import threading
import time
import traceback

PROBE, RELAY, SCENARIO = sys.argv[1:]
without_gil = ctypes.CDLL(PROBE).probe_capture
with_gil = ctypes.PyDLL(PROBE).probe_capture
describe = ctypes.PyDLL(PROBE).probe_describe
describe.restype = ctypes.c_char_p
relay = ctypes.CDLL(RELAY).relay
Callback = ctypes.CFUNCTYPE(ctypes.c_uint)


def lines(stack):
    return describe(stack).decode().splitlines()


def checked(capture=without_gil):
    stack, oracle = capture(), traceback.extract_stack()
    expected = [f"{at.name}@{at.filename}:{at.lineno}" for at in reversed(oracle)]
    found = lines(stack)
    python = [line for line in found if "@" in line]
    assert python == expected[: len(python)], (found, expected)
    assert len(python) == len(expected) or len(found) == 256, (found, expected)
    return stack


def plain():
    for capture in (without_gil, with_gil):
        stacks = set()
        for _ in range(3):
            stacks.add(checked(capture))
            stacks.add(checked(capture))
        assert len(stacks) == 2
        # With a shared libpython, the last frame is the launcher's entry point.
        files = [os.path.basename(line) for line in lines(stacks.pop())[:-1]]
        assert not any(file.startswith(("python", "libpython")) for file in files)


def long_function():
    # Each kind of entry in a line table: near and far lines, wide columns, steps back, and code with no line.
    shapes = [
        "    checked()\n",
        "\n" * 300 + "    checked()\n",
        "    " + "wide = 1; " * 20 + "checked()\n",
        "    max(\n        checked(),\n        checked(),\n    ) and checked()\n",
        "    try:\n        1 / 0\n    except ZeroDivisionError as error:\n        checked()\n",
    ]
    # The second function may be compiled at the first one's addresses.
    for order in (shapes, shapes[::-1]):
        scope = {"checked": checked}
        exec("def long():\n" + "".join(order) * 400, scope)  # noqa: S102
        assert len(scope["long"].__code__.co_linetable) > 8192
        scope["long"]()
        scope.clear()


def kinds_of_call():
    class Model:
        def __init__(self):
            checked()

        def __del__(self):
            checked()

        @property
        def size(self):
            return checked()

    def inner():
        try:
            yield checked()
        except KeyError:
            yield checked()

    def outer():
        yield from inner()

    async def task():
        await asyncio.sleep(0)
        checked()

    # Often enough for the interpreter to specialise the calls.
    for _ in range(40):
        assert Model().size
        generator = outer()
        next(generator)
        generator.throw(KeyError())
        sorted([1], key=lambda _: [checked() for _ in range(1)])
    asyncio.run(task())


def interleaved():
    def innermost():
        return checked()

    def middle():
        return relay(Callback(innermost))

    def calls_middle():
        return middle()

    for _ in range(2):
        found = lines(relay(Callback(calls_middle)))
        order = [
            line.split("@")[0] if "@" in line else "relay"
            for line in found
            if "@" in line or line.startswith(RELAY)
        ]
        expected = "checked innermost relay middle calls_middle relay interleaved"
        assert order[:7] == expected.split(), found


def reused_code():
    addresses = set()
    for index in range(300):
        name, file, gap = f"f{index % 2}", f"file{index % 3}.py", "\n" * (index % 5)
        scope = {"checked": checked}
        exec(compile(f"def {name}():\n{gap} checked()", file, "exec"), scope)  # noqa: S102
        scope[name]()
        addresses.add(id(scope[name].__code__))
        scope.clear()
    assert len(addresses) < 300


def wide_names():
    class Subclass(str):
        pass

    for file in ("größe.py", "模型.py", "🧪.py", Subclass("subclass.py")):
        code = (lambda: checked()).__code__
        eval(code.replace(co_filename=file, co_name=file[:2]))


def deep(levels=400):
    if levels:
        return deep(levels - 1) if levels % 3 else next(map(deep, [levels - 1]))
    assert len(lines(checked())) == 256


def threads():
    workers = [threading.Thread(target=kinds_of_call) for _ in range(3)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()


class CapturesInFinalisation:
    # Module globals are gone by the time that this runs.
    def __del__(self, held=with_gil, free=without_gil, text=describe, write=os.write):
        if b"__del__@" in text(held()) and free():
            write(1, b"finalised")


def shutdown():
    def spin():
        while True:
            without_gil()

    sys.survivor = CapturesInFinalisation()
    atexit.register(checked)
    # The C library calls this after the interpreter is gone.
    ctypes.CDLL(None)["__cxa_atexit"](without_gil, None, None)
    for _ in range(4):
        threading.Thread(target=spin, daemon=True).start()
    time.sleep(0.02)


def fail(error):
    traceback.print_exception(error.exc_value)
    os._exit(1)


sys.unraisablehook = threading.excepthook = fail
is_known = (3, 10) <= sys.version_info[:2] <= (3, 14)
if is_known and not sysconfig.get_config_var("Py_GIL_DISABLED"):
    globals()[SCENARIO]()
else:
    native = lines(without_gil())
    assert native and not any("@" in line for line in native), native
    print("native only", end="")
