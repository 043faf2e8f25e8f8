"""What the memory guard counts as free, and what it refuses at a glance."""

from types import SimpleNamespace

import numpy as np
import psutil
import pytest

from fastoutlier import LOF, PCOD, AutoDetector, FeatureBagging, TableModel, _memory, knn_graph
from fastoutlier import _validation as validation
from tests.test_runtime import python

GB = 10**9
linux_only = pytest.mark.skipif(not psutil.LINUX, reason="only Linux has these limits")


def version1(limit, usage=0, cache=0):
    return {
        "memory.limit_in_bytes": limit or 2**63 - 4096,
        "memory.usage_in_bytes": usage,
        "memory.stat": f"active_file 1\ntotal_active_file {cache // 2}\n"
        f"total_inactive_file {cache // 2}\ntotal_mapped_file {cache}\ntotal_shmem {GB}",
    }


def version2(limit, usage=0, cache=0):
    return {
        "memory.max": limit or "max",
        "memory.current": usage,
        "memory.stat": f"file {cache + GB}\nactive_file {cache // 2}\ninactive_file {cache // 4}\n"
        f"slab_reclaimable {cache // 4}\nfile_mapped {cache}\nshmem {GB}",
    }


@pytest.fixture(params=[version1, version2])
def free_within(request, tmp_path, monkeypatch):
    """The free GB of a process in /job/step, on a machine with 100 free, given each level's GB."""
    is_old = request.param is version1
    monkeypatch.setattr(_memory, "_PROCESS", tmp_path)
    monkeypatch.setattr(_memory, "_room_in_process", list)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=100 * GB))

    def free(levels, root="/", missing=()):
        own = "5:cpu:/other\n4:memory:/job/step\n0::/\n" if is_old else "0::/job/step\n"
        kind = "cgroup cgroup rw,memory" if is_old else "cgroup2 cgroup2 rw"
        (tmp_path / "cgroup").write_text(own)
        (tmp_path / "mountinfo").write_text(
            "1 0 8:1 / / rw - ext4 /dev/sda1 rw\n"
            f"2 1 0:3 /elsewhere {tmp_path}/other rw - {kind}\n"
            f"3 1 0:3 {root} {tmp_path}/groups rw shared:9 - {kind}\n"
        )
        for level, sizes in levels.items():
            (folder := tmp_path / "groups" / level).mkdir(parents=True, exist_ok=True)
            for name, text in request.param(*(size * GB for size in sizes)).items():
                if name not in missing:
                    (folder / name).write_text(f"{text}\n")
        return _memory.available_bytes() / GB

    return free


@linux_only
@pytest.mark.parametrize(
    ("levels", "options", "free"),
    [
        ({"job": (0, 5), "job/step": (0, 5)}, {}, 100),
        ({"job": (0, 5), "job/step": (8, 5)}, {}, 3),
        ({"job": (10, 9), "job/step": (8, 2)}, {}, 1),
        ({"job/step": (8, 8, 6)}, {}, 6),
        ({"job/step": (8, 9)}, {}, 0),
        ({"": (8, 5)}, {"root": "/job/step"}, 3),
        ({"": (8, 5), "step": (4, 2)}, {"root": "/job"}, 2),
        ({"": (8, 7)}, {"missing": ["memory.stat"]}, 8),
    ],
    ids=["none", "own", "parent", "cache", "over", "container", "in a container", "no detail"],
)
def test_the_tightest_cgroup_decides_and_caches_are_free(free_within, levels, options, free):
    assert free_within(levels, **options) == free


@linux_only
def test_a_process_without_proc_files_has_the_machines_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(_memory, "_PROCESS", tmp_path)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=12345))
    assert _memory.available_bytes() == 12345


@linux_only
@pytest.mark.parametrize(("resource", "used"), [("RLIMIT_AS", "vms"), ("RLIMIT_DATA", "data")])
def test_a_graph_past_the_address_space_is_refused(resource, used):
    code = f"""
import numpy as np, psutil, fastoutlier
X, process = np.random.default_rng(0).random((200_000, 2)), psutil.Process()
fastoutlier.LOF().fit(X[:5000])
process.rlimit(psutil.{resource}, (process.memory_info().{used} + 10**9,) * 2)
try:
    fastoutlier.LOF(700, n_jobs=1).fit(X)
except MemoryError as error:
    print(error)"""
    assert "Lower n_neighbors" in python(code)


@pytest.mark.parametrize(
    "fit",
    [knn_graph, *(m.fit for m in (LOF(), PCOD(), FeatureBagging(), AutoDetector(), TableModel()))],
)
@pytest.mark.parametrize(
    ("n_rows", "message"), [(2**31, "the limit is 2,147,483,647"), (2**31 - 1, "GB of memory")]
)
def test_too_many_rows_are_refused_unread(fit, n_rows, message, monkeypatch):
    monkeypatch.setattr(_memory, "available_bytes", lambda: GB)
    monkeypatch.setattr(validation, "largest_magnitude", lambda X: pytest.fail("X was read"))
    with pytest.raises(MemoryError, match=message):
        fit(np.broadcast_to(0.0, (n_rows, 2)))
