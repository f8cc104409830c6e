"""Parallel loops, progress bars and interruption."""

import threading
import warnings
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from contextlib import ExitStack
from functools import partial
from operator import call
from typing import Any, TypeVar
from uuid import uuid4

from joblib import effective_n_jobs
from joblib.parallel import get_active_backend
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
    shared: tuple[Any, ...] = (),
) -> list[T]:
    """Return ``function(*shared, *task)`` for each task, in order, through joblib.

    A Dask cluster gets the ``shared`` arguments once.
    """
    if shared:
        bound = _sent_once(partial(function, *shared), n_jobs)
        function, tasks = call, [(bound, *task) for task in tasks]
    calls = [delayed(function)(*task) for task in tasks]
    parallel = _Reporting(n_jobs, prefer=prefer)
    with ExitStack() as stack:
        if verbose:
            parallel.bar = stack.enter_context(_bar(total=len(calls), desc=label))
        if n_jobs not in (None, 1):
            # scikit-learn's checks change the warning filters, which threads can leave behind.
            stack.enter_context(warnings.catch_warnings())
        return parallel(calls)


def _sent_once(function: Callable[..., T], n_jobs: int | None) -> Any:
    """Return the function, or under joblib's Dask back end a future that holds it.

    It is a task's result, which the scheduler makes again if a worker dies. What is scattered would
    be lost with that worker.
    """
    client = getattr(get_active_backend()[0], "client", None)
    if client is None or effective_n_jobs(n_jobs) == 1:
        return function
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        return client.submit(partial(_same, function), key=f"sidelearn-rows-{uuid4().hex}")


def _same(value: T) -> T:
    return value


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
