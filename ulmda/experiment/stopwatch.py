"""The CPU time of this thread, less what numba spends on compiling and on loading its cache."""

import threading
import time

from numba.core import event


class _Compiling(event.Listener, threading.local):
    depth = 0
    seconds = 0.0
    began = 0.0

    def on_start(self, _: event.Event) -> None:
        if not self.depth:
            self.began = time.thread_time()
        self.depth += 1

    def on_end(self, _: event.Event) -> None:
        self.depth -= 1
        if not self.depth:
            self.seconds += time.thread_time() - self.began


_compiling = _Compiling()
event.register("numba:compiler_lock", _compiling)


def working_seconds() -> float:
    return time.thread_time() - _compiling.seconds
