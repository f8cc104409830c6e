"""Parallel loops, progress bars and interruption."""

import threading
import warnings
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from contextlib import ExitStack
from typing import Any, TypeVar

from sklearn.utils.parallel import Parallel, delayed

from sidelearn._runtime.extras import import_extra

T = TypeVar("T")

_MIN_SLOW_ROWS = 1000  # a native call on fewer rows ends before anyone would interrupt it


def progress(items: Iterable[T], total: int, label: str, verbose: int) -> Iterable[T]:
    """Show one progress bar over ``items`` under ``verbose``."""
    if not verbose:
        return items
    return _bar(items, total=total, desc=label)


def parallel_map(
    function: Callable[..., T],
    tasks: Iterable[tuple[Any, ...]],
    *,
    n_jobs: int | None,
    verbose: int,
    label: str,
    prefer: str | None = None,
) -> list[T]:
    """Return ``function(*task)`` for each task, in order, through joblib."""
    calls = [delayed(function)(*task) for task in tasks]
    parallel = _Reporting(n_jobs, prefer=prefer)
    with ExitStack() as stack:
        if verbose:
            parallel.bar = stack.enter_context(_bar(total=len(calls), desc=label))
        if n_jobs not in (None, 1):
            # scikit-learn's checks change the warning filters, which threads can leave behind.
            stack.enter_context(warnings.catch_warnings())
        return parallel(calls)


class _Reporting(Parallel):
    """Moves a progress bar as tasks end, on any back end. Not all can yield their results."""

    bar: Any = None

    def print_progress(self) -> None:
        if self.bar is not None:
            self.bar.update(self.n_completed_tasks - self.bar.n)


def _bar(*items: Any, **options: Any) -> Any:
    return import_extra("tqdm", "progress").tqdm(*items, **options)


def interruptibly(call: Callable[[], T], n_rows: int) -> T:
    """Run one native call on many rows in a thread, so that Ctrl-C need not wait for it."""
    if n_rows < _MIN_SLOW_ROWS:
        return call()
    outcome: Future[T] = Future()

    def run() -> None:
        try:
            outcome.set_result(call())
        except BaseException as error:
            outcome.set_exception(error)

    # An executor's threads are joined at exit, which would keep an interrupted script alive.
    worker = threading.Thread(target=run, daemon=True)
    worker.start()
    while worker.is_alive():
        worker.join(0.1)
    return outcome.result()
