"""Memory and processor use: row blocks, size guards, parallel loops and interruption."""

import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from importlib import import_module
from types import ModuleType
from typing import Any, TypeVar

import numpy as np
from sklearn import get_config
from sklearn.utils import gen_batches
from sklearn.utils.parallel import Parallel, delayed

from sidelearn._typing import Array

T = TypeVar("T")


def row_blocks(n_rows: int, row_bytes: int, megabytes: float = 32) -> Iterator[slice]:
    """Cut rows into blocks within both ``megabytes`` and scikit-learn's ``working_memory``."""
    budget = min(megabytes, get_config()["working_memory"]) * 2**20
    return gen_batches(n_rows, max(1, int(budget // max(row_bytes, 1))))


def require_memory(n_bytes: int, job: str, alternative: str) -> None:
    """Refuse a job at once if the system will not grant the memory that it needs."""
    try:
        np.empty(n_bytes, dtype=np.uint8)  # reserves addresses, and touches no page
    except MemoryError:
        raise MemoryError(
            f"{job} needs {n_bytes / 2**30:,.1f} GiB, which is not available. {alternative}"
        ) from None


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or name the command that installs it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise ImportError(
            f"This needs {module.partition('.')[0]}. Install it from your sidelearn checkout "
            f'with: pip install ".[{extra}]"'
        ) from error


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


def eigh(matrix: Array) -> tuple[Array, Array]:
    """Return the rising eigenvalues of a symmetric matrix, and its eigenvectors."""
    return interruptibly(lambda: np.linalg.eigh(matrix), len(matrix))


def interruptibly(call: Callable[[], T], n_rows: int) -> T:
    """Run one native call on many rows in a thread, so that Ctrl-C need not wait for it."""
    if n_rows < 1000:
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
