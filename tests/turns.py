"""Runs functions side by side, one step at a time, in an order that a seed decides."""

import random
import threading
from functools import wraps


class Turns:
    """Whoever has the turn keeps it for one step or for many, so any actor stalls anywhere."""

    def __init__(self):
        self._gates = {}
        self._paused = threading.Semaphore(0)

    def before_each(self, monkeypatch, owner, *names):
        for name in names:
            monkeypatch.setattr(owner, name, self._stepwise(getattr(owner, name)))

    def _stepwise(self, function):
        @wraps(function)
        def stepped(*arguments, **options):
            if gate := self._gates.get(threading.current_thread()):
                self._paused.release()
                gate.acquire()
            return function(*arguments, **options)

        return stepped

    def run(self, seed, actors, after_each_turn=lambda: None, longest_turn=40):
        chance, errors = random.Random(seed), []

        def act(actor):
            try:
                self._stepwise(actor)()
            except BaseException as error:
                errors.append(error)
            del self._gates[threading.current_thread()]
            self._paused.release()

        for actor in actors:
            thread = threading.Thread(target=act, args=(actor,), daemon=True)
            self._gates[thread] = threading.Semaphore(0)
            thread.start()
            self._paused.acquire()
        while self._gates:
            thread = chance.choice(list(self._gates))
            for _ in range(min(chance.choice([1, 1, 2, 3, 5, 8, 13, 40]), longest_turn)):
                if thread in self._gates:
                    self._gates[thread].release()
                    assert self._paused.acquire(timeout=60), "It waits for one that is stalled."
            after_each_turn()
        if errors:
            raise errors[0]


def stall_once(monkeypatch, owner, method, when, meanwhile):
    """Lets `meanwhile` happen before the first call whose path starts with `when`."""
    real, stalled = getattr(owner, method), []

    def late(folder, path, *arguments, **options):
        if path.startswith(when) and not stalled:
            stalled.append(path)
            meanwhile()
        return real(folder, path, *arguments, **options)

    monkeypatch.setattr(owner, method, late)
    return stalled
