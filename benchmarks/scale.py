"""The controller at the scale of Zoph and Le's CIFAR-10 search. Nodes and training are SIMULATED.

    python -m benchmarks.scale --kubeconfig FILE --namespace NAME

The API server, its Job controller, the chart's S3 server and the controller's pod are real. No scheduler claims the
children's pods. The script needs kubectl, the chart installed as `nasflow`, and a route to its Service.
"""

import argparse
import os
import re
import subprocess
import sys
import time
from itertools import pairwise
from statistics import median
from threading import Thread
from typing import NamedTuple
from uuid import uuid4

from benchmarks.scale_nodes import SimulatedNodes
from nasflow.cluster.release import open_release
from nasflow.search.journal.journal import Journal
from nasflow.search.setup.start import search_store
from nasflow.searches.submit import submit_search
from nasflow.searches.target import Target
from nasflow.spec.loading import validate_spec

WINDOWS = 8
TICKS_PER_SECOND = 100


class Sample(NamedTuple):
    children: int
    cpu_seconds: float
    peak_mib: float
    in_flight: float


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--kubeconfig", required=True)
    parser.add_argument("--namespace", required=True)
    parser.add_argument("--children", type=int, default=12_800)
    parser.add_argument("--parallel", type=int, default=800)
    parser.add_argument("--seconds", type=float, default=70, help="the median length of a simulated training")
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
            "space": {"kind": "macro", "grow_every": window},
            "strategies": [{"kind": "rl", "lr": 6e-4, "batch": 8, "reward": "cubed", "entropy": 0}],
            "budget": {"children": options.children, "parallel": options.parallel, "mode": "async"},
            "training": {"epochs": 50},
        }
    )
    store = search_store(release.settings.store, spec.name)
    target = Target(store, release, {"spec": {"schedulerName": "simulated"}}, {})
    nodes = SimulatedNodes(release.cluster, store, target.jobs.selector("worker"), options.seconds)
    Thread(target=nodes.run, daemon=True).start()

    started, submission = time.monotonic(), submit_search(spec, target, None)
    samples = measure(options.namespace, f"job/{submission['job']}", window, nodes)
    nodes.stopped.set()
    report(samples, Journal(store), time.monotonic() - started)
    assert not target.jobs.find(), "Jobs were left behind"


def measure(namespace: str, job: str, window: int, nodes: SimulatedNodes) -> list[Sample]:
    """Take a sample at the first result, to separate out start-up, and then after each window."""
    kubectl, done, ended = ["kubectl", "--namespace", namespace], 0, 0
    samples = []
    with subprocess.Popen([*kubectl, "logs", "--follow", job], stdout=subprocess.PIPE, text=True) as log:
        for line in log.stdout or []:
            if not line.startswith("trial ") or "tried again" in line:
                print(line[:200].rstrip(), file=sys.stderr)
            elif (done := done + 1) == 1 or done % window == 0:
                usage = [*kubectl, "exec", job, "--", "cat", "/proc/1/stat", "/proc/1/status"]
                text = subprocess.check_output(usage, text=True)
                flight, ended = nodes.in_flight[ended:], len(nodes.in_flight)
                cpu_seconds = sum(map(int, text.split()[13:15])) / TICKS_PER_SECOND
                peak_mib = int(re.findall(r"VmHWM:\s*(\d+)", text)[0]) / 1024
                samples.append(Sample(done, cpu_seconds, peak_mib, median(flight or [0])))
                print(samples[-1], file=sys.stderr, flush=True)
    return samples


def report(samples: list[Sample], journal: Journal, seconds: float) -> None:
    ledger, first, last = journal.ledger, samples[0], samples[-1]
    assert ledger.winner, "the search did not finish"
    assert len(ledger.results) == len(ledger.trials)
    print("SIMULATED nodes and training; a real API server, Job controller, S3 server and controller")
    print("children  layers  in flight  CPU ms a child  peak MiB")
    for before, after in pairwise(samples):
        cost = 1000 * (after.cpu_seconds - before.cpu_seconds) / (after.children - before.children)
        layers = ledger.trials[after.children - 1].genotype.count("|") + 1
        print(f"{after.children:8}  {layers:6}  {after.in_flight:9.0f}  {cost:14.1f}  {after.peak_mib:8.0f}")
    print(
        f"{len(ledger.trials):,} trials and {journal.head.step:,} steps in {seconds:.0f} s; "
        f"{1000 * last.cpu_seconds / last.children:.1f} ms of CPU a child, "
        f"with the {first.cpu_seconds:.1f} s before the first result"
    )


if __name__ == "__main__":
    main()
