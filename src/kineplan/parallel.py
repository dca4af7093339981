"""Independent tasks, on this machine's cores or on a cluster.

Results never depend on where tasks run: work is cut into tasks by its size alone, each task carries its own
seed, and results come back in the order of the tasks.
"""

import logging
import pickle
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import CancelledError, Executor, Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from itertools import repeat
from threading import Event, Lock, local
from typing import Any, NamedTuple, TypeVar

import kineplan
from kineplan.errors import InputError, KineplanError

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


ONE_THREAD = Workers()
_this_thread = local()


def stop_if_cancelled() -> None:
    """In a task that nobody waits for any longer, raise. Ctrl-C itself reaches only the main thread."""
    if getattr(_this_thread, "cancelled", None) and _this_thread.cancelled.is_set():
        raise CancelledError


def _cancellable(
    function: Callable[[Shared, Task], Result], cancelled: Event, shared: Shared, task: Task
) -> Result:
    _this_thread.cancelled = cancelled
    try:
        stop_if_cancelled()
        return function(shared, task)
    finally:
        _this_thread.cancelled = None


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
) -> Generator[Result, None, None]:
    """Yield `function(shared, task)` for each task, in order.

    Ctrl-C, or closing the result, cancels the rest.

    Args:
        function: For a cluster, it must be a module's own function, and its arguments must pickle.
        shared: What all tasks get. None may change it.
        tasks: What each gets besides.
        executor: Where the tasks run. By default, on local threads.
        threads: How many of those to use; by default all.
    """
    if executor is None:
        if thread_count(threads) == 1:
            yield from (function(shared, task) for task in tasks)
            return
        with ThreadPoolExecutor(thread_count(threads)) as pool:
            yield from run_tasks(function, shared, tasks, executor=pool)
        return
    if isinstance(executor, Cluster):
        yield from executor.run(function, shared, tasks)
    elif isinstance(executor, ThreadPoolExecutor):
        cancelled = Event()
        try:
            yield from executor.map(partial(_cancellable, function, cancelled, shared), tasks)
        finally:
            cancelled.set()
    else:
        yield from executor.map(function, repeat(shared), tasks)


class _Parcel:
    """What tasks share. It travels as bytes, which no task can change, and each worker opens it once."""

    def __init__(self, content: bytes, version: str) -> None:
        self._content = content
        self._version = version
        self._lock = Lock()
        self._opened: list[Any] = []

    def __reduce__(self) -> tuple[Any, ...]:
        return _Parcel, (self._content, self._version)

    def open(self) -> Any:
        if self._version != kineplan.__version__:
            raise KineplanError(
                f"A worker has kineplan {kineplan.__version__}, and this machine has {self._version}. "
                "Install the same version on both."
            )
        with self._lock:
            if not self._opened:
                self._opened.append(pickle.loads(self._content))
        return self._opened[0]


def _run_task(function: Callable[[Any, Task], Result], task: Task, parcel: _Parcel) -> Result:
    return function(parcel.open(), task)


class Cluster(Executor):
    """An executor on the workers of a Dask scheduler. The tasks of a worker that dies run again elsewhere.

    `timeout` is how many seconds to wait for the scheduler to answer.
    """

    def __init__(self, address: str, *, timeout: float = 10) -> None:
        try:
            from distributed import Client
        except ImportError:
            raise InputError('A cluster needs Dask. Install kineplan with its extra "cluster".') from None
        if not address.strip():  # Dask would start a cluster of its own.
            raise InputError("Give the scheduler's address, such as tcp://127.0.0.1:8786.")
        try:
            self._client = Client(address, set_as_default=False, timeout=timeout)
        except (OSError, ValueError) as error:
            raise InputError(
                f"No Dask scheduler answers at {address} ({error}). "
                "Give the address that `dask scheduler` prints."
            ) from None
        self._address = address
        self._executor = self._client.get_executor(pure=False)
        self._kept: tuple[Any, Any] | None = None
        if not self._client.nthreads():
            logging.getLogger(__name__).warning("Waiting for a worker. Start one: dask worker %s", address)

    def run(
        self, function: Callable[[Shared, Task], Result], shared: Shared, tasks: Iterable[Task]
    ) -> Iterator[Result]:
        """`run_tasks` on this cluster. Each worker receives `shared` once."""
        from distributed import KilledWorker

        # Dask would search a bare task for tuples and names that mean something to it.
        calls = [partial(_run_task, function, task) for task in tasks]
        if not calls:
            return
        futures: list[Any] = []
        try:
            parcel = self._send(shared)
            futures += (self._client.submit(call, parcel, pure=False) for call in calls)
            futures.reverse()
            while futures:
                yield futures.pop().result()
        except KilledWorker:
            raise KineplanError(
                "Each worker that took one of the tasks died. The usual cause is too little memory: "
                "give workers more, or fewer threads."
            ) from None
        except CancelledError:
            raise KineplanError(f"The scheduler at {self._address} stopped, or cancelled the run.") from None
        finally:
            futures.clear()  # The scheduler drops the tasks that nobody waits for.

    def _send(self, shared: Any) -> Any:
        """Put `shared` into a task, and not on a worker, so that the scheduler can replace a lost copy."""
        import dask

        if (kept := self._kept) and kept[0] is shared:
            return kept[1]
        with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 PB"}):
            parcel = self._client.submit(_Parcel, pickle.dumps(shared), kineplan.__version__, pure=False)
        frozen = getattr(getattr(shared, "__dataclass_params__", None), "frozen", False)
        self._kept = (shared, parcel) if frozen else None  # A scenario serves the next call too.
        return parcel

    def submit(self, fn: Callable[..., Result], /, *args: Any, **kwargs: Any) -> Future[Result]:
        return self._executor.submit(fn, *args, **kwargs)

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        self._kept = None
        self._executor.shutdown(wait=wait and not cancel_futures)
        self._client.close()


def cluster_or_local(address: str | None) -> AbstractContextManager[Executor | None]:
    """The cluster at `address`, or None, which every `executor` argument reads as local threads."""
    return Cluster(address) if address else nullcontext()
