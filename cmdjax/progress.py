"""What a user sees while waiting."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, SpinnerColumn, TimeElapsedColumn

# Called with what is going on, and how much is done, from 0 to 1.
Report = Callable[[str, float], None]


def notes_console(shown: bool) -> Console:
    """Standard error, where users' text stays text."""
    return Console(
        stderr=True, quiet=not shown, markup=False, emoji=False, highlight=False, soft_wrap=True
    )


@contextmanager
def progress_bar(console: Console) -> Iterator[Report]:
    columns = SpinnerColumn(), "{task.description}", BarColumn(), TimeElapsedColumn()
    shown = not console.quiet and (console.is_terminal or console.is_jupyter)
    with Progress(*columns, console=console, transient=True, disable=not shown) as bar:
        task = bar.add_task("", total=1.01)
        yield lambda doing, done: bar.update(task, description=doing, completed=done)
