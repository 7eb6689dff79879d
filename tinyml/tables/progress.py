"""A progress bar for long work, shown at a terminal only."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tinyml.runtime.extras import needs


@contextmanager
def progress_bar(label: str, total: float) -> Iterator[Callable[[float], object]]:
    """Yield a function that takes the amount just done. The bar appears after a second."""
    if not (sys.stderr and sys.stderr.isatty()):
        yield lambda done: None
        return
    with needs("tables"):
        from tqdm import tqdm

    class Bar(tqdm):  # type: ignore[type-arg]
        # tqdm's monitor thread would outlive the bar, and make a later fork unsafe.
        monitor_interval = 0

    style = "{desc}: {percentage:3.0f}%|{bar}| {elapsed}<{remaining}"
    with Bar(desc=label, total=total, delay=1, leave=False, bar_format=style) as bar:
        yield bar.update
