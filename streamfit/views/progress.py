"""A progress bar that appears only on a terminal, and only once a run has proved long."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_PATIENCE = 1.0


@contextmanager
def progress_bar(
    total: int | None, label: str = "Reading", wanted: bool = True
) -> Iterator[Callable[[int], None]]:
    """Yields a function that any thread may call with the number of bytes that it has just read."""
    if not (wanted and sys.stderr and sys.stderr.isatty()):
        yield lambda size: None
        return
    done = 0
    counting = threading.Lock()
    finished = threading.Event()

    def advance(size: int) -> None:
        nonlocal done
        with counting:
            done += size

    def draw() -> None:
        if finished.wait(_PATIENCE):
            return
        from rich import progress
        from rich.console import Console

        with progress.Progress(
            label,
            progress.BarColumn(),
            progress.DownloadColumn() if total else progress.FileSizeColumn(),
            progress.TransferSpeedColumn(),
            progress.TimeRemainingColumn() if total else progress.TimeElapsedColumn(),
            console=Console(stderr=True),
            transient=True,
            auto_refresh=False,
            redirect_stdout=False,
        ) as bar:
            task = bar.add_task(label, total=total, completed=done)
            while not finished.wait(0.1):
                bar.update(task, completed=min(done, total or done), refresh=True)

    painter = threading.Thread(target=draw, daemon=True)
    painter.start()
    try:
        yield advance
    finally:
        finished.set()
        painter.join()
