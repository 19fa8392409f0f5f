"""Worker processes on this machine, for more cores than the threads of one Python can keep busy.

They are new interpreters that import crawlsift alone. `multiprocessing` would import the user's
script again in each, and so need a `__main__` guard that a notebook cannot have.
"""

import os
import queue
import subprocess
import sys
import threading
from concurrent.futures import Future
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe

from crawlsift.runner.executors.executor import MOST_TRIES, Executor, Request, lost_task


class Processes(Executor):
    def __init__(self, request: Request) -> None:
        assert request.workers
        self.workers, self.most_submitted = request.workers, 2 * request.workers
        self._waiting: queue.SimpleQueue[tuple[bytes, Future[bytes]] | None] = queue.SimpleQueue()
        self._processes: set[subprocess.Popen[bytes]] = set()
        self._starting, self._is_closed = threading.Lock(), False
        self._threads = [
            threading.Thread(target=self._feed, args=(self._start(),), daemon=True)
            for _ in range(self.workers)
        ]
        for thread in self._threads:
            thread.start()

    def submit(self, message: bytes) -> Future[bytes]:
        future: Future[bytes] = Future()
        self._waiting.put((message, future))
        return future

    def _start(self) -> Connection | None:
        ours, theirs = Pipe()
        command = [sys.executable, "-P", "-m", __name__, str(theirs.fileno())]
        path = {"PYTHONPATH": os.pathsep.join(each or os.getcwd() for each in sys.path)}
        with self._starting, theirs:
            if self._is_closed:
                return None
            process = subprocess.Popen(
                command,
                stdin=subprocess.PIPE,
                pass_fds=[theirs.fileno()],
                env=os.environ | path,
                start_new_session=True,  # Ctrl-C is for the driver, which then stops them
            )
            self._processes.add(process)
        return ours

    def _feed(self, worker: Connection | None) -> None:
        for message, future in iter(self._waiting.get, None):
            if not future.set_running_or_notify_cancel():
                continue
            for _ in range(MOST_TRIES):
                with suppress(EOFError, OSError):
                    if worker := worker or self._start():
                        worker.send_bytes(message)
                        future.set_result(worker.recv_bytes())
                        break
                worker = None
            else:
                future.set_exception(lost_task())

    def close(self) -> None:
        with self._starting:
            self._is_closed = True
        for process in self._processes:
            process.kill()
            process.communicate()
        for _ in self._threads:
            self._waiting.put(None)
        for thread in self._threads:
            thread.join()


def _serve(driver: Connection) -> None:
    from crawlsift.runner.tuning import tune_process

    def end_with_the_driver() -> None:
        os.read(0, 1)  # which returns once the other end is closed, however it died
        os._exit(1)

    tune_process()
    threading.Thread(target=end_with_the_driver, daemon=True).start()
    from crawlsift.runner.worker import handle

    with suppress(EOFError, ConnectionError):
        while True:
            driver.send_bytes(handle(driver.recv_bytes()))


if __name__ == "__main__":
    _serve(Connection(int(sys.argv[1])))
