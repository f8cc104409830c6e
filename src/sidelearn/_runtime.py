"""What a fit needs from the machine: optional packages, memory, parallel jobs and interruption.

Nothing here knows about learning. Long loops cut their rows with `row_blocks`, refuse what cannot
fit with `require_memory`, and run their tasks through `parallel_map`, which follows the user's
joblib configuration and shows the progress bar of ``verbose=1``.
"""

import operator
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from functools import partial
from importlib import import_module
from types import ModuleType
from typing import Any, TypeVar
from uuid import uuid4

import numpy as np
from joblib import effective_n_jobs
from joblib.parallel import get_active_backend
from sklearn import get_config
from sklearn.utils.parallel import Parallel, delayed

T = TypeVar("T")

_MIN_SLOW_ROWS = 1000  # a native call on fewer rows ends before anyone would interrupt it


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or name the command that installs it."""
    try:
        return import_module(module)
    except ImportError as error:
        package = module.partition(".")[0]
        raise ImportError(
            f"This needs {package}. Install it from your sidelearn checkout "
            f'with: pip install ".[{extra}]"'
        ) from error


def row_blocks(n_rows: int, row_bytes: int, megabytes: float = 32) -> Iterator[slice]:
    """Cut rows into blocks within both ``megabytes`` and scikit-learn's ``working_memory``."""
    budget = min(megabytes, get_config()["working_memory"]) * 2**20
    size = max(1, int(budget // max(row_bytes, 1)))

    for start in range(0, n_rows, size):
        yield slice(start, min(start + size, n_rows))


def require_memory(n_bytes: int, job: str, alternative: str) -> None:
    """Refuse a job at once if the system will not grant the memory that it needs."""
    try:
        np.empty(n_bytes, dtype=np.uint8)  # reserves addresses, and touches no page
    except MemoryError:
        raise MemoryError(
            f"{job} needs {n_bytes / 2**30:,.1f} GiB, which is not available. {alternative}"
        ) from None


def progress(items: Iterable[T], total: int, label: str, verbose: int) -> Iterable[T]:
    """Show one progress bar over ``items`` under ``verbose``."""
    if not verbose:
        return items

    tqdm = import_extra("tqdm", "progress")
    return tqdm.tqdm(items, total=total, desc=label)


def parallel_map(
    function: Callable[..., T],
    tasks: Iterable[tuple[Any, ...]],
    n_jobs: int | None,
    verbose: int,
    label: str,
    *,
    prefer: str | None = None,
    shared: tuple[Any, ...] = (),
) -> list[T]:
    """Return ``function(*shared, *task)`` for each task, in order, through joblib.

    A Dask cluster gets the ``shared`` arguments once.
    """
    if shared:
        bound = _sent_once(partial(function, *shared), n_jobs)
        calls = [delayed(operator.call)(bound, *task) for task in tasks]
    else:
        calls = [delayed(function)(*task) for task in tasks]

    # Results that come one by one move the bar. "multiprocessing" and "sequential" give a list.
    backend, _ = get_active_backend(prefer)
    return_as = "list"
    if verbose and backend.supports_return_generator:
        return_as = "generator"
    parallel = Parallel(n_jobs, prefer=prefer, return_as=return_as)

    def results() -> Iterator[T]:  # starts no task before the bar is there
        yield from parallel(calls)

    with_bar = progress(results(), len(calls), label, verbose)
    if n_jobs in (None, 1):
        return list(with_bar)

    # scikit-learn's checks change the warning filters, and threads can leave such a change behind.
    with warnings.catch_warnings():
        return list(with_bar)


def _sent_once(function: Callable[..., T], n_jobs: int | None) -> Any:
    """Return the function, or under joblib's Dask back end a future that holds it.

    It is a task's result, which the scheduler makes again if a worker dies. What is scattered would
    be lost with that worker. Only the active back end knows its client: Dask's ``get_client`` may
    return another, or one that joblib does not use.
    """
    backend, _ = get_active_backend()
    client = getattr(backend, "client", None)
    if client is None or effective_n_jobs(n_jobs) == 1:
        return function

    # Dask would warn of the task's size, and advise to scatter it.
    dask = import_extra("dask", "dask")
    with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 PB"}):
        key = f"sidelearn-rows-{uuid4().hex}"
        return client.submit(partial(_same, function), key=key)


def _same(value: T) -> T:
    return value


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
