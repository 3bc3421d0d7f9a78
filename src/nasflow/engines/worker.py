"""Turning tickets into results, for a pod of a pipeline or a process of the local pool."""

from collections.abc import Callable
from functools import partial

import torch

from nasflow.data.node_cache import read_through_cache
from nasflow.search.records import read_manifest
from nasflow.search.tickets import Ticket, read_result, read_trial, write_result
from nasflow.store.base import Store
from nasflow.training.trainer import Trainer, pick_device
from nasflow.trial import CurvePoint, Result


class Worker:
    def __init__(self, store: Store, slot: int = 0) -> None:
        self.store = store
        manifest = read_manifest(store)
        read = partial(read_through_cache, store, manifest.data)
        self.trainer = Trainer(manifest.spec.space, manifest.data, read, pick_device(slot), manifest.metric)

    def work(self, ticket: Ticket, threads: int, on_epoch: Callable[[CurvePoint], None]) -> Result:
        if result := read_result(self.store, ticket):  # a retried pod
            return result
        torch.set_num_threads(threads)
        result, weights = self.trainer.run(read_trial(self.store, ticket), on_epoch)
        write_result(self.store, ticket, result, weights)
        return result
