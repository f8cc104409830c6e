"""Timing, memory, saved runs and tables."""

import json
import re
import time
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

RESULTS = Path(__file__).parent / "results"


def seconds(call, repeats=1):
    """Return the least time that ``call`` takes."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


def resident(field):
    """Return in MB the process's resident size, "VmRSS", or its peak, "VmHWM". Linux only."""
    status = Path("/proc/self/status").read_text()
    return int(re.search(rf"{field}:\s+(\d+)", status)[1]) / 1024


def mean_and_error(values, digits=2):
    """Format a mean with its standard error, if there are values enough for one."""
    if len(values) == 1:
        return f"{np.mean(values):.{digits}f}"
    error = np.std(values, ddof=1) / np.sqrt(len(values))
    return f"{np.mean(values):.{digits}f} ± {error:.{digits}f}"


def print_row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_header(*cells):
    """Start a Markdown table."""
    print()
    print_row(*cells)
    print_row(*["---"] * len(cells))


def saved(path, run, seed):
    """Return ``run(seed)``, on one thread, or what an earlier call saved at ``path``."""
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with threadpool_limits(1):
            path.with_suffix(".part").write_text(json.dumps(run(seed)))
        path.with_suffix(".part").replace(path)  # whole or absent, whenever it is interrupted
    return json.loads(path.read_text())
