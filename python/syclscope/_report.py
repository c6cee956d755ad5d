"""The report on this process, as a notebook shows it."""

from __future__ import annotations

import html
import os
import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path

from ._command import Error, output_of
from ._recording import library_path


@dataclass(frozen=True, repr=False)
class Report:
    """A notebook displays the page, and a terminal the text."""

    html: str
    """The self-contained page of `syclscope report`."""
    text: str
    """What `syclscope show` prints."""
    height: int
    """The height of the frame in a notebook, in pixels."""

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the page to a file, which works offline."""
        if Path(path).exists() and not Path(path).is_file():
            Path(path).write_text(self.html, encoding="utf-8")
            return
        # Write a draft and rename it, so that a full disk leaves no half page.
        target = Path(path).resolve()
        with tempfile.TemporaryDirectory(prefix=".syclscope-", dir=target.parent) as folder:
            draft = Path(folder, target.name)
            draft.write_text(self.html, encoding="utf-8")
            if target.exists():
                shutil.copymode(target, draft)
            draft.replace(target)

    def __repr__(self) -> str:
        return self.text

    def _repr_html_(self) -> str:
        # The frame keeps the page's styles and scripts away from the notebook's.
        return (
            f'<iframe title="syclscope report" sandbox="allow-scripts" width="100%" '
            f'height="{self.height:d}" style="border: 0" srcdoc="{html.escape(self.html)}"></iframe>'
        )


def report(*, height: int = 720) -> Report:
    """The report on this process up to now, which leaves a mark named `report`.

    Raises:
        Error: This process is not being recorded, or has not used SYCL yet.
    """
    pid = caught_up_pid("report")
    page, text = output_of("report", pid, "--output", "-"), output_of("show", pid)
    return Report(page.decode(), text.decode().rstrip(), height)


def require_recording() -> None:
    if not library_path():
        raise Error("nothing is being recorded; call syclscope.start() first")


def caught_up_pid(mark: str) -> str:
    """Leaves a mark, waits until the collector has all of this process's events, and returns the PID."""
    require_recording()
    pid = str(os.getpid())
    try:
        # For a mark from outside, the collector first fetches what the library has not sent yet.
        output_of("mark", "--pid", pid, mark)
    except Error as error:
        raise Error(f"this process has not used SYCL yet, or its collector has gone: {error}") from None
    return pid
