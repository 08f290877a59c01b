"""A progress bar on standard error."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn


@contextmanager
def progress_bar(title: str, parts: int, shown: bool | None = None) -> Iterator[Callable[[int, float], None]]:
    """Yields a function that takes a part's index and the share of it done. By default only a terminal shows it."""
    if not (sys.stderr.isatty() if shown is None else shown):
        yield lambda part, share: None
        return
    done = [0.0] * parts
    columns = TextColumn(title, markup=False), BarColumn(), TaskProgressColumn(), TimeElapsedColumn()
    with Progress(*columns, console=Console(stderr=True), transient=shown is None) as progress:
        task = progress.add_task(title, total=parts)

        def update(part: int, share: float) -> None:
            done[part] = max(done[part], share)
            progress.update(task, completed=sum(done))

        yield update
