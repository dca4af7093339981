"""Independent tasks, on this machine's cores or on a cluster.

Results never depend on where tasks run: work is cut into tasks by its size alone, each task carries its own
seed, and results come back in the order of the tasks.
"""

import pickle
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from itertools import repeat
from typing import Any, NamedTuple, TypeVar

from kineplan.errors import InputError

Shared = TypeVar("Shared")
Task = TypeVar("Task")
Result = TypeVar("Result")


def thread_count(threads: int | None = None) -> int:
    """`threads`, or by default `NUMBA_NUM_THREADS`, or else the cores that this process may use."""
    if threads is None:
        from numba.core import config

        return int(config.NUMBA_NUM_THREADS)  # type: ignore[attr-defined]
    if threads < 1:
        raise InputError(f"threads must be at least 1, not {threads}.")
    return threads


class Workers(NamedTuple):
    """Threads for many calls of `run_tasks`. One thread needs no pool."""

    pool: Executor | None = None
    count: int = 1  # type: ignore[assignment]


@contextmanager
def thread_pool(threads: int | None = None) -> Iterator[Workers]:
    count = thread_count(threads)
    with ThreadPoolExecutor(count) if count > 1 else nullcontext() as pool:
        yield Workers(pool, count)


def run_tasks(
    function: Callable[[Shared, Task], Result],
    shared: Shared,
    tasks: Iterable[Task],
    *,
    executor: Executor | None = None,
    threads: int | None = None,
) -> Iterator[Result]:
    """Yield `function(shared, task)` for each task, in order. By default the tasks run on local threads.

    For a cluster, `function` must be a module's own function and its arguments must pickle.
    """
    if executor is None:
        if thread_count(threads) == 1:
            yield from (function(shared, task) for task in tasks)
            return
        with ThreadPoolExecutor(thread_count(threads)) as pool:
            yield from run_tasks(function, shared, tasks, executor=pool)
        return
    if isinstance(executor, Cluster):
        shared = executor.share(shared)
    yield from executor.map(function, repeat(shared), tasks)


class Cluster(Executor):
    """An executor on the workers of a Dask scheduler. The tasks of a worker that dies run again elsewhere."""

    def __init__(self, address: str) -> None:
        try:
            from distributed import Client
        except ImportError:
            raise InputError('A cluster needs Dask. Install kineplan with its extra "cluster".') from None
        try:
            self._client = Client(address, set_as_default=False, timeout=10)
        except (OSError, ValueError) as error:
            raise InputError(f"No Dask scheduler answers at {address}: {error}") from None
        self._executor = self._client.get_executor(pure=False)

    def share(self, value: Any) -> Any:
        """Return a handle to pass to tasks in place of `value`, so that each worker receives it once."""
        return self._client.submit(pickle.loads, pickle.dumps(value), pure=False)

    def submit(self, fn: Callable[..., Result], /, *args: Any, **kwargs: Any) -> Future[Result]:
        return self._executor.submit(fn, *args, **kwargs)

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        self._executor.shutdown(wait=wait and not cancel_futures)
        self._client.close()


def cluster_or_local(address: str | None) -> AbstractContextManager[Executor | None]:
    """The cluster at `address`, or None, which every `executor` argument reads as local threads."""
    return Cluster(address) if address else nullcontext()
