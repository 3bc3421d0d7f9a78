"""Turning tickets into results, in a process of the pool."""

import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from threading import Event

import torch

from nasflow.curve import CurvePoint
from nasflow.data.node_cache import read_through_cache
from nasflow.engines.pool_member import IN_POD
from nasflow.engines.sigterm import Terminated, sigterm_held
from nasflow.errors import NasflowError
from nasflow.search.records import read_manifest
from nasflow.search.tickets import Ticket, read_result, read_trial, write_result
from nasflow.search.weights import checkpoint_key, checkpoint_keys
from nasflow.store.base import Store
from nasflow.training.checkpoints import Keeper
from nasflow.training.trainer import Trainer, pick_device
from nasflow.trial import Result

GPU_DEVICE = Path("/dev/nvidiactl")
TRAINING_PER_SAVING = 50  # so that a large network or a slow store costs at most 2%
MAX_STRETCH = 10  # of the interval, since the time may have gone on an outage

Pulse = Callable[[bool], None]  # whether it is computing; waiting for the store is no hang


class StoreKeeper(Keeper):
    def __init__(self, store: Store, ticket: Ticket, seconds: float, terminated: Event, on_pulse: Pulse) -> None:
        self.store, self.seconds, self.terminated, self.on_pulse = store, seconds, terminated, on_pulse
        self.key, self.stored = checkpoint_key(*ticket), checkpoint_keys(store, ticket.id)
        self.due = time.monotonic() + seconds

    def earlier(self) -> Iterator[bytes]:
        for key in reversed(self.stored):
            self.on_pulse(False)
            yield self.store.get(key) or b""

    def pulse(self) -> None:
        self.on_pulse(True)

    def is_due(self) -> bool:
        return self.terminated.is_set() or time.monotonic() >= self.due

    def keep(self, checkpoint: bytes) -> None:
        self.on_pulse(False)
        started = time.monotonic()
        try:
            self.store.put(self.key, checkpoint)
            self.clear([key for key in self.stored if key < self.key])
            self.stored = [self.key]
        except NasflowError as error:
            print(f"warning: training on without a checkpoint: {error}", file=sys.stderr, flush=True)
        affordable = TRAINING_PER_SAVING * (time.monotonic() - started)
        self.due = time.monotonic() + min(max(self.seconds, affordable), MAX_STRETCH * self.seconds)
        if self.terminated.is_set():
            raise Terminated

    def clear(self, keys: list[str]) -> None:
        with suppress(NasflowError):  # the controller sweeps up what is left
            for key in keys:
                self.store.delete(key)


class Worker:
    def __init__(self, store: Store, slot: int = 0, on_pulse: Pulse = lambda _: None) -> None:
        on_pulse(True)  # a GPU that hung the last worker may hang this one's start
        _refuse_an_unusable_gpu()
        device = pick_device(slot)
        on_pulse(False)
        self.store, self.on_pulse = store, on_pulse
        manifest = read_manifest(store)
        self.checkpoint_seconds = manifest.spec.budget.checkpoint_seconds
        read = partial(read_through_cache, store, manifest.data)
        self.trainer = Trainer(manifest.spec.space, manifest.data, read, device, manifest.metric)

    def work(self, ticket: Ticket, threads: int, on_epoch: Callable[[CurvePoint], None]) -> Result:
        if result := read_result(self.store, ticket):  # a retried pod
            return result
        torch.set_num_threads(threads)
        trial = read_trial(self.store, ticket)
        with sigterm_held(interrupt=False) as terminated:
            keeper = StoreKeeper(self.store, ticket, self.checkpoint_seconds, terminated, self.on_pulse)
            result, weights = self.trainer.run(trial, on_epoch, keeper)
            self.on_pulse(False)
            write_result(self.store, ticket, result, weights)
            keeper.clear(keeper.stored)
        return result


def _refuse_an_unusable_gpu() -> None:
    """Or a pod would hold it for days while it trains on the CPU."""
    was_given = IN_POD in os.environ and GPU_DEVICE.exists() and os.environ.get("CUDA_VISIBLE_DEVICES") != ""
    if was_given and torch.version.cuda and not torch.cuda.is_available():
        raise NasflowError(
            f"this pod has a GPU that torch, built for CUDA {torch.version.cuda}, cannot use; "
            "build the image with a TORCH_cuda that suits the node's driver"
        )
