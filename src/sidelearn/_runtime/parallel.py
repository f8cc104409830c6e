"""Parallel loops, progress bars and interruption."""

import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from typing import Any, TypeVar

from sklearn.utils.parallel import Parallel, delayed

from sidelearn._runtime.extras import import_extra

T = TypeVar("T")

_MIN_SLOW_ROWS = 1000  # a native call on fewer rows ends before anyone would interrupt it


def progress(items: Iterable[T], total: int, label: str, verbose: int) -> Iterable[T]:
    """Show one progress bar over ``items`` under ``verbose``."""
    if not verbose:
        return items
    return import_extra("tqdm", "progress").tqdm(items, total=total, desc=label)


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
    parallel = Parallel(n_jobs, prefer=prefer, return_as="generator" if verbose else "list")

    def results() -> Iterator[T]:  # lazy, so that a missing tqdm fails before any work starts
        yield from parallel(calls)

    return list(progress(results(), len(calls), label, verbose))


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
