import pytest

from nasflow.common import devices as cpus


@pytest.mark.parametrize(
    ("membership", "files", "quotas"),
    [
        ("0::/", {"cpu.max": "250000 100000"}, [2.5]),
        ("0::/pod/box", {"pod/box/cpu.max": "max 100000", "pod/cpu.max": "100000 100000"}, [1]),
        (
            "3:cpuset:/\n2:cpu,cpuacct:/host/pod",
            {"cpu/cpu.cfs_quota_us": "50000", "cpu/cpu.cfs_period_us": "100000"},
            [0.5],
        ),
        ("1:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, []),
        ("", {}, []),
    ],
)
def test_quotas_of_both_cgroup_versions(tmp_path, membership, files, quotas):
    for name, text in (files | {"membership": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert cpus.cgroup_quotas(tmp_path, tmp_path / "membership") == quotas


@pytest.mark.parametrize(
    ("quotas", "omp", "workers", "threads"),
    [
        ([], "", 1, 8),
        ([16, 2.5], "", 1, 2),
        ([0.5], "", 1, 1),
        ([6], "3", 1, 3),
        ([], "64", 1, 8),
        ([], "4,2", 1, 4),
        ([], "many", 3, 2),
        ([], "", 16, 1),
    ],
)
def test_threads_follow_the_smallest_limit(monkeypatch, quotas, omp, workers, threads):
    monkeypatch.setattr(cpus.os, "sched_getaffinity", lambda _: set(range(8)), raising=False)
    monkeypatch.setattr(cpus, "cgroup_quotas", lambda: quotas)
    monkeypatch.setenv("OMP_NUM_THREADS", omp)
    assert cpus.thread_count(workers) == threads
