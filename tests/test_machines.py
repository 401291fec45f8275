"""What differs from one machine to the next."""

import runpy
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

from torch_geometric_cagcn import InputError
from torch_geometric_cagcn.apps.devices import joined
from torch_geometric_cagcn.apps.recommender.fit import memory
from torch_geometric_cagcn.apps.recommender.ops.threads import serial_torch
from torch_geometric_cagcn.data.log import Log
from torch_geometric_cagcn.kernels.cpu import jit, simd


def test_processors_of_different_width_share_no_cached_kernel(monkeypatch):
    def cache_name(is_wide):
        def function():
            pass

        monkeypatch.setattr(simd, "HAS_WIDE_REGISTERS", is_wide)
        runpy.run_path(jit.__file__)["kernel"](function)
        return function.__qualname__  # numba names its cache files after this.

    assert cache_name(True) == cache_name(True) != cache_name(False)


@pytest.mark.parametrize(
    ("groups", "folder", "name"),
    [
        ("0::/jobs/17/step", "", "memory.max"),
        ("5:cpu:/\n4:memory:/jobs/17/step", "memory", "memory.limit_in_bytes"),
    ],
)
@pytest.mark.parametrize("tightest", ["", "jobs/17", "jobs/17/step"])
def test_nested_cgroups(tmp_path, monkeypatch, groups, folder, name, tightest):
    limits = {"jobs": "max", "jobs/17/step": 9000, "jobs/18": 10, tightest: 5000}
    for group, limit in limits.items():
        (tmp_path / folder / group).mkdir(parents=True, exist_ok=True)
        (tmp_path / folder / group / name).write_text(f"{limit}\n")
    (tmp_path / "own").write_text(groups)
    monkeypatch.setattr(memory, "_OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr(memory, "_CGROUP_ROOT", tmp_path)
    assert memory.memory_limit(torch.device("cpu")) == 5000


def test_a_numbered_gpu_under_torchrun_is_refused(monkeypatch):
    monkeypatch.setenv("TORCHELASTIC_RUN_ID", "job")
    monkeypatch.setenv("WORLD_SIZE", "2")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    with pytest.raises(InputError, match="CUDA_VISIBLE_DEVICES"):
        joined("cuda:1").__enter__()


@pytest.mark.skipif(not torch.backends.openmp.is_available(), reason="needs OpenMP")
def test_serial_torch_binds_only_this_thread_and_only_for_the_block(set_threads):
    set_threads(3)
    with ThreadPoolExecutor(1) as pool, serial_torch():
        assert torch.get_num_threads() == 1
        assert pool.submit(torch.get_num_threads).result() == 3
    assert torch.get_num_threads() == 3


def test_a_log_forms_its_keys_in_64_bits_where_numpy_counts_in_32(monkeypatch):
    arange = np.arange
    monkeypatch.setattr(np, "arange", lambda n, dtype=np.int32: arange(n, dtype=dtype))
    last = np.array([69_999], np.int32)
    log = Log.of(last, last, (70_000, 70_000))
    assert log.edge_index.tolist() == [[69_999], [69_999]]
