"""The controller at the scale of Zoph and Le's CIFAR-10 search. Nodes and training are SIMULATED.

    python -m benchmarks.scale --kubeconfig FILE --namespace NAME

The API server, its Job controller, the chart's S3 server and `nasflow container drive` are real. The chart must be
installed as `nasflow`, and this machine must reach its Service's address. No scheduler claims the children's pods.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import time
from itertools import pairwise
from pathlib import Path
from statistics import median
from threading import Thread
from typing import NamedTuple
from uuid import uuid4

import psutil

from benchmarks.scale_nodes import SimulatedNodes
from nasflow.cluster.release import open_release
from nasflow.engines.jobs.manifests import SearchJobs
from nasflow.search.journal import Journal
from nasflow.search.ledger import SUBMITTED, Owner
from nasflow.search.start import search_store, start_search
from nasflow.specfile import validate_spec

WINDOWS = 8


class Sample(NamedTuple):
    children: int
    cpu_seconds: float
    peak_bytes: int
    in_flight: float


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--kubeconfig", required=True)
    parser.add_argument("--namespace", required=True)
    parser.add_argument("--children", type=int, default=12_800)
    parser.add_argument("--parallel", type=int, default=800)
    parser.add_argument("--seconds", type=float, default=80, help="the median length of a simulated training")
    parser.add_argument("--grow-by", type=int, default=2, help="layers added in each eighth; 0 keeps 6 throughout")
    options = parser.parse_args()

    os.environ["KUBECONFIG"] = options.kubeconfig
    release = open_release(options.namespace, "nasflow")
    service = (release.cluster.read("service", "nasflow-s3") or {})["spec"]
    os.environ |= release.s3_settings() | {"AWS_ENDPOINT_URL": f"http://{service['clusterIP']}:8333"}
    window = options.children // WINDOWS
    spec = validate_spec(
        {
            "name": f"scale-{uuid4().hex[:6]}",
            "data": {"source": "digits"},
            "space": {"kind": "macro", "grow_by": options.grow_by, "grow_every": window},
            "strategies": [{"kind": "rl", "lr": 6e-4, "batch": 8, "reward": "cubed", "entropy": 0}],
            "budget": {"children": options.children, "parallel": options.parallel, "mode": "async"},
            "training": {"epochs": 50},
        }
    )
    store = search_store(release.settings.store, spec.name)
    _, journal = start_search(store, spec, None, Owner(engine=SUBMITTED))
    jobs = SearchJobs(release, store.location)
    nodes = SimulatedNodes(release.cluster, store, jobs.selector("worker"), options.seconds)
    Thread(target=nodes.run, daemon=True).start()

    started = time.monotonic()
    unscheduled = json.dumps({"spec": {"schedulerName": "simulated"}})
    drive = ["container", "drive", f"{release.location}/{spec.name}", journal.head.epoch, release.name, unscheduled]
    samples = measure([sys.executable, "-m", "nasflow", *drive], window, nodes)
    nodes.stopped.set()
    report(samples, Journal(store), time.monotonic() - started)
    assert not jobs.find(), "Jobs were left behind"


def measure(command: list[str], window: int, nodes: SimulatedNodes) -> list[Sample]:
    samples, done, ended = [], 0, 0
    with psutil.Popen(command, stderr=subprocess.PIPE, text=True, env=os.environ | {"OMP_NUM_THREADS": "1"}) as process:
        for line in process.stderr:
            if not line.startswith("trial ") or "tried again" in line:
                print(line, end="", file=sys.stderr)
            elif (done := done + 1) % window == 0:
                flight, ended = nodes.in_flight[ended:], len(nodes.in_flight)
                samples.append(Sample(done, sum(process.cpu_times()[:2]), _peak(process.pid), median(flight or [0])))
                print(samples[-1], file=sys.stderr, flush=True)
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return [*samples, Sample(done, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024, 0)]


def report(samples: list[Sample], journal: Journal, seconds: float) -> None:
    ledger, (*windows, whole) = journal.ledger, samples
    assert ledger.ending and ledger.ending.final is not None, "the search did not finish"
    print("SIMULATED nodes and training; a real API server, Job controller, S3 server and controller")
    print("children  layers  in flight  CPU ms a child  peak MiB")
    for before, after in pairwise([Sample(0, 0, 0, 0), *windows]):
        cost = 1000 * (after.cpu_seconds - before.cpu_seconds) / (after.children - before.children)
        layers = ledger.trials[after.children - 1].genotype.count("|") + 1
        print(f"{after.children:8}  {layers:6}  {after.in_flight:9.0f}  {cost:14.1f}  {after.peak_bytes / 2**20:8.0f}")
    print(
        f"in all: {whole.children:,} trials and {journal.head.step:,} steps in {seconds:.0f} s, "
        f"{1000 * whole.cpu_seconds / whole.children:.1f} ms of CPU a trial, peak {whole.peak_bytes / 2**20:.0f} MiB"
    )


def _peak(pid: int) -> int:
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith("VmHWM")) * 1024


if __name__ == "__main__":
    main()
