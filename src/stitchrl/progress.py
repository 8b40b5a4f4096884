"""Progress with rate and time left: a bar on a terminal, and a line now and then in a log."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

LINE_EVERY = 30.0  # seconds


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


@contextmanager
def progress(
    title: str, total: int | None, unit: str, start: int = 0
) -> Iterator[Callable[[int], None]]:
    """Yields a function that takes the count done so far."""
    began = last_line = time.monotonic()
    latest = start

    def status() -> str:
        rate = (latest - start) / max(time.monotonic() - began, 1e-9)
        if not total:
            return f"{latest:,} {unit}, {rate:,.0f}/s"
        left = timedelta(seconds=round((total - latest) / rate)) if rate else "?"
        return f"{latest:,}/{total:,} {unit}, {rate:,.0f}/s, {left} left"

    console = Console(stderr=True)
    text = [TextColumn(f"{{task.fields[{name}]}}", markup=False) for name in ("title", "status")]
    with Progress(
        text[0],
        BarColumn(),
        text[1],
        console=console,
        disable=not console.is_terminal,
        transient=True,
    ) as bar:
        task = bar.add_task("", total=total, completed=start, title=title, status="")

        def report(done: int) -> None:
            nonlocal latest, last_line
            latest = done
            if console.is_terminal:
                bar.update(task, completed=done, status=status())
            elif time.monotonic() - last_line > LINE_EVERY:
                last_line = time.monotonic()
                say(f"{title}: {status()}")

        yield report
    say(f"{title}: {status()}")
