"""Progress of a long job: a bar on a terminal, occasional lines elsewhere, nothing if silenced."""

import logging
import sys
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, contextmanager
from datetime import timedelta

log = logging.getLogger(__name__)


_SECONDS_BETWEEN_LINES = 15


class Progress:
    def __init__(self, total: int, done: int, show: Callable[[int, str], None]) -> None:
        self._total, self._first, self._done, self._show = total, done, done, show
        self._began = time.monotonic()

    def update(self, done: int, note: str = "", *, is_warm_up: bool = False) -> None:
        """The time up to the end of a warm-up, such as compiling, is left out of the estimate."""
        self._done = done = min(done, self._total)
        if is_warm_up:
            self._first, self._began = done, time.monotonic()
        parts = [f"{done:,} of {self._total:,}", note]
        if self._first < done < self._total:
            parts.append(f"{timedelta(seconds=round(self.seconds_left))} left")
        self._show(done, ", ".join(filter(None, parts)))

    @property
    def seconds_left(self) -> float:
        pace = (time.monotonic() - self._began) / max(self._done - self._first, 1)
        return pace * (self._total - self._done)


@contextmanager
def progress(title: str, total: int, done: int = 0) -> Iterator[Progress]:
    if sys.stderr.isatty() and log.isEnabledFor(logging.INFO):
        from rich import progress as bars
        from rich.console import Console

        text = [
            bars.TextColumn(f"{{task.{x}}}", markup=False) for x in ("description", "fields[at]")
        ]
        with bars.Progress(
            text[0], bars.BarColumn(24), text[1], console=Console(stderr=True)
        ) as bar:
            task = bar.add_task(title, total=total, completed=done, at="starting")
            yield Progress(total, done, lambda count, at: bar.update(task, completed=count, at=at))
        return
    last = time.monotonic()

    def print_line(_: int, at: str) -> None:
        nonlocal last
        if time.monotonic() - last > _SECONDS_BETWEEN_LINES:
            last = time.monotonic()
            log.info("%s: %s", title, at)

    yield Progress(total, done, print_line)


def tracked[T](title: str, results: Generator[T], total: int, done: int = 0) -> Generator[T]:
    """The results as they come, with their progress shown."""
    with closing(results), progress(title, total, done) as bar:
        for count, result in enumerate(results, done + 1):
            bar.update(count)
            yield result
