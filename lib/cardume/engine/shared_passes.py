"""Lets several iterative fits share each pass over the rows, as the fits for a range of k do."""

from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextvars import copy_context
from queue import SimpleQueue
from typing import Any, NamedTuple

from cardume.engine.dataset import Passes, T, U
from cardume.numeric.parallel import cores, using_cores


class _Request(NamedTuple):
    function: Callable[[Any], Any]
    combine: Callable[[Any, Any], Any]
    answer: Future[Any]


class _Waiting(Passes[Any]):
    """Stands in for the real passes in a fit's thread: it posts a request, and waits for the answer."""

    def __init__(self) -> None:
        # None says that a fit has ended.
        self.requests: SimpleQueue[_Request | None] = SimpleQueue()

    def aggregate(self, function: Callable[[Any], U], combine: Callable[[U, U], U]) -> U:
        self.requests.put(request := _Request(function, combine, Future()))
        return request.answer.result()


def sharing_passes(passes: Passes[T], fits: Sequence[Callable[[Passes[T]], U]]) -> list[U]:
    """Run the fits side by side, and return their results in order.

    Each fit runs on a thread of its own until it needs a pass. When all of them are waiting, this
    thread makes one pass that answers them all.
    """
    shared = _Waiting()
    cores_each = max(1, cores() // len(fits))
    running = len(fits)
    waiting: list[_Request] = []

    def run(fit: Callable[[Passes[T]], U]) -> U:
        try:
            with using_cores(cores_each):
                return fit(shared)
        finally:
            shared.requests.put(None)

    def next_requests() -> None:
        nonlocal running
        while len(waiting) < running:
            if request := shared.requests.get():
                waiting.append(request)
            else:
                running -= 1

    with ThreadPoolExecutor(len(fits)) as pool:
        results = [pool.submit(copy_context().run, run, fit) for fit in fits]
        try:
            while running:
                next_requests()
                for answer in reversed(_run_all(passes, waiting)):
                    waiting.pop().answer.set_result(answer)
        finally:
            while running:  # after an error, or the pool would wait for ever
                next_requests()
                while waiting:
                    waiting.pop().answer.set_exception(CancelledError())
    return [result.result() for result in results]


def _run_all(passes: Passes[Any], requests: list[_Request]) -> list[Any]:
    functions = [request.function for request in requests]
    combiners = [request.combine for request in requests]
    if not requests:
        return []
    return passes.aggregate(
        lambda part: [function(part) for function in functions],
        lambda a, b: [combine(x, y) for combine, x, y in zip(combiners, a, b, strict=True)],
    )
