import math

import pytest

from tinyml.runtime import cpus

V1 = {"cpu/cpu.cfs_period_us": "100000\n"}


@pytest.mark.parametrize(
    ("groups", "files", "quota"),
    [
        ("0::/", {"cpu.max": "150000 100000\n"}, 1.5),
        ("0::/", {"cpu.max": "max 100000\n"}, math.inf),
        ("0::/a/b", {"a/cpu.max": "200000 100000", "a/b/cpu.max": "400000 100000"}, 2),
        ("2:cpu,cpuacct:/docker/3f\n0::/", V1 | {"cpu/cpu.cfs_quota_us": "50000\n"}, 0.5),
        ("2:cpuset:/\n1:cpu:/", V1 | {"cpu/cpu.cfs_quota_us": "-1\n"}, math.inf),
        ("", {}, math.inf),
    ],
)
def test_the_quota_is_the_least_of_its_groups(groups, files, quota, tmp_path):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in {"proc/self/cgroup": groups, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert cpus.cpu_quota(f"{tmp_path}/") == quota


@pytest.mark.parametrize(("quota", "usable"), [(0.5, 1), (2.5, 2), (math.inf, 8)])
def test_threads_stay_within_the_quota(quota, usable, monkeypatch):
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(8), raising=False)
    monkeypatch.setattr(cpus, "cpu_quota", lambda: quota)
    assert cpus.usable_cpus() == usable
