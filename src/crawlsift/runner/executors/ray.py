"""Tasks on Ray, which schedules them, places them by their cores and memory, and retries them."""

import logging
import os
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from crawlsift.errors import CrawlsiftError, UsageError
from crawlsift.runner.executors.executor import (
    MOST_TRIES,
    PROCESS_BYTES,
    Executor,
    Request,
    lost_task,
)

_GPU_SHARE = 1 / 16
_MOST_SUBMITTED = 2048
_OBJECT_STORE_BYTES = 100_000_000  # messages are small, since tasks meet through files


class Ray(Executor):
    def __init__(self, request: Request) -> None:
        def handle(message: bytes) -> bytes:
            """It is sent as code, so that a node without crawlsift can say so."""
            from crawlsift.runner.worker import handle

            return handle(message)

        self._is_ours = not ray.is_initialized()
        self._refs: set[Any] = set()
        if self._is_ours:
            _connect(request)
        self._threads = request.threads
        cores = int(ray.cluster_resources().get("CPU", 0))
        self.workers = request.workers or max(cores // request.threads, 1)
        # With no limit, an autoscaler sees all that waits.
        self.most_submitted = request.workers or _MOST_SUBMITTED
        memory = request.memory + PROCESS_BYTES
        options: dict[str, Any] = {
            "num_cpus": request.threads,
            "memory": memory,
            "max_retries": MOST_TRIES - 1,
        }
        options |= {"num_gpus": _GPU_SHARE} if request.needs_gpu else {}
        self._function = ray.remote(**options)(handle)
        if not any(node["Resources"].get("memory", 0) >= memory for node in self._nodes()):
            wanted = f"{request.threads} cores and {memory / 1e9:.1f} GB"
            request.report_waiting(f"Waiting for a Ray node with {wanted}")

    def _nodes(self) -> list[dict[str, Any]]:
        """Those that can run a task. A head node often cannot, and may lack the storage too."""
        alive = (node for node in ray.nodes() if node["Alive"])
        return [node for node in alive if node["Resources"].get("CPU", 0) >= self._threads]

    def submit(self, message: bytes) -> Future[bytes]:
        return self._future_of(self._function.remote(message))

    def submit_everywhere(self, message: bytes) -> list[Future[bytes]]:
        places = (NodeAffinitySchedulingStrategy(node["NodeID"], True) for node in self._nodes())
        # With no cores of their own, they wait for nobody else's work.
        calls = (
            self._function.options(scheduling_strategy=p, num_cpus=0, num_gpus=0, memory=0)
            for p in places
        )
        return [self._future_of(call.remote(message)) for call in calls] or [self.submit(message)]

    def _future_of(self, ref: Any) -> Future[bytes]:
        def pass_on(theirs: Future[bytes]) -> None:
            self._refs.discard(ref)
            with suppress(InvalidStateError):  # it was cancelled
                if error := theirs.exception():
                    ours.set_exception(_explained(error))
                else:
                    ours.set_result(theirs.result())

        ours: Future[bytes] = Future()
        ours.add_done_callback(lambda _: ours.cancelled() and ray.cancel(ref, force=True))
        self._refs.add(ref)
        ref.future().add_done_callback(pass_on)
        return ours

    def close(self) -> None:
        for ref in list(self._refs):
            ray.cancel(ref, force=True)
        if self._is_ours:
            ray.shutdown()


def _connect(request: Request) -> None:
    options: dict[str, Any] = {"logging_level": logging.ERROR, "log_to_driver": False}
    if not (address := os.environ.get("RAY_ADDRESS")):
        os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
        cores = request.workers and request.workers * request.threads
        options |= {"num_cpus": cores, "object_store_memory": _OBJECT_STORE_BYTES}
        options |= {"include_dashboard": False}
    try:
        ray.init(address or "local", **options)
    except (ConnectionError, RuntimeError, ValueError) as error:
        what = f"join the Ray at {address} (RAY_ADDRESS)" if address else "start Ray"
        raise CrawlsiftError(f"Cannot {what}: {' '.join(str(error).split())}") from None


def _explained(error: BaseException) -> BaseException:
    if isinstance(cause := getattr(error, "cause", None), ImportError):
        return UsageError(
            f"A Ray worker cannot import {cause.name}. Install this version of crawlsift on "
            "every node."
        )
    return lost_task(f"Ray says: {str(error).strip().splitlines()[0]}")
