"""With this folder on PYTHONPATH, trial 0 needs its device to itself, and a final training also batches of 16."""

import sys

if "nasflow.worker.pool_process" in sys.orig_argv:
    import os
    import time
    from pathlib import Path

    import torch

    from nasflow.worker.trainer import Trainer

    def train(self, trial, *rest):
        (own := Path(os.environ["RUNNING"], str(trial.id))).touch()
        try:
            with own.parent.with_name("log").open("a") as log:
                # The first attempts wait for each other, so that they surely overlap.
                while trial.id < 2 and not log.tell() and len([*own.parent.iterdir()]) < 2:
                    time.sleep(0.01)
                    log.seek(0, os.SEEK_END)
                running = len([*own.parent.iterdir()])
                print(trial.id, trial.training["batch_size"], running, file=log)
            time.sleep(1)
            if (trial.id == 0 and running > 1) or (trial.is_final and trial.training["batch_size"] > 16):
                raise torch.OutOfMemoryError("CUDA out of memory")
            return sound(self, trial, *rest)
        finally:
            own.unlink()

    sound, Trainer._trained = Trainer._trained, train
