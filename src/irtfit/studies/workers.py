"""Where batches of replications run: here, in local processes, or on a Dask cluster."""

import signal
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

from irtfit.errors import InputError
from irtfit.parallel import count_workers

_IN_FLIGHT_PER_WORKER = 3


def run_batches(
    run: Callable[[Any], Any], batches: Iterator[Any], jobs: int, scheduler: str | None
) -> Iterator[Any]:
    """Each batch's result, in the order in which they finish. Only a few are under way at once."""
    if scheduler is not None:
        return _on_dask(run, batches, scheduler)
    if count_workers(jobs) == 1:
        return map(run, batches)
    from joblib import Parallel, delayed

    # A replication is many short calls, which threads would spend waiting for the GIL.
    pool = Parallel(
        count_workers(jobs),
        return_as="generator_unordered",
        batch_size=1,
        initializer=_leave_ctrl_c_to_parent,
    )
    return pool(delayed(run)(batch) for batch in batches)


def _leave_ctrl_c_to_parent() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)


def _on_dask(run: Callable[[Any], Any], batches: Iterator[Any], address: str) -> Iterator[Any]:
    try:
        from distributed import Client, as_completed
    except ImportError:
        raise InputError("A Dask cluster needs the dask extra: pip install 'dask[distributed]'.") from None
    try:
        client = Client(address, set_as_default=False, timeout=10)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot reach a Dask scheduler at {address}: {error}") from None
    with client:
        # The scheduler gives a dead worker's batches to another, which gets the same results.
        waiting = as_completed(loop=client.loop)
        while True:
            room = _IN_FLIGHT_PER_WORKER * max(sum(client.nthreads().values()), 1) - waiting.count()
            waiting.update([client.submit(run, batch, pure=False) for batch in islice(batches, max(room, 0))])
            if waiting.is_empty():
                return
            yield next(waiting).result()
