"""With this folder on PYTHONPATH, a worker's first children go wrong, each in a way of its own and every time."""

import sys

if "nasflow.worker.pool_process" in sys.orig_argv:
    import ctypes
    import resource
    import time

    from nasflow.worker.trainer import Trainer

    def crash():
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        print("last words", flush=True)
        ctypes.string_at(0)

    def hang():
        time.sleep(600)

    def exhaust():
        bytearray(2**60)

    def train(self, trial, result, on_epoch, hooks, *rest):
        hooks.pulse()
        if trial.id < 3:
            (crash, hang, exhaust)[trial.id]()
        return sound(self, trial, result, on_epoch, hooks, *rest)

    sound, Trainer._trained = Trainer._trained, train
