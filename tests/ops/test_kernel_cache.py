"""A kernel runs whatever state its cache is in."""

import errno
import os
import runpy

import numba
import pytest

SOURCE = """
from torch_geometric_cagcn.kernels.cpu.jit import kernel

@kernel
def double(x):
    return 2 * x
"""
DAMAGE = {
    "empty": lambda content: b"",
    "cut": lambda content: content[: len(content) // 2],
    "garbage": lambda content: bytes(range(256)),
    "zeroed": lambda content: (
        content[:400] + bytes(len(content[400:-9])) + content[-9:]
    ),
}

pytestmark = pytest.mark.skipif(numba.config.DISABLE_JIT, reason="nothing is compiled")


@pytest.fixture
def fresh_kernel(tmp_path, monkeypatch):
    """Gives the kernel as a new process would find it."""
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))
    (tmp_path / "source.py").write_text(SOURCE)
    return lambda: runpy.run_path(str(tmp_path / "source.py"), run_name=__name__)[
        "double"
    ]


def fill_disk(patch, suffix):
    def replace(source, target, replace=os.replace):
        if str(target).endswith(suffix):
            raise OSError(errno.ENOSPC, "No space left on device")
        replace(source, target)

    patch.setattr(os, "replace", replace)


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
def test_a_damaged_file_is_mended(fresh_kernel, tmp_path, suffix, damage):
    assert fresh_kernel()(2) == 4
    (path,) = tmp_path.rglob(f"*.{suffix}")
    path.write_bytes(DAMAGE[damage](path.read_bytes()))
    first, second = fresh_kernel(), fresh_kernel()
    assert first(3) == 6 and not first.stats.cache_hits
    assert second(3) == 6 and second.stats.cache_hits


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
def test_a_full_disk(fresh_kernel, monkeypatch, suffix):
    fill_disk(monkeypatch, suffix)
    assert [fresh_kernel()(2), fresh_kernel()(3)] == [4, 6]


def test_a_failed_save_never_leads_to_other_code(fresh_kernel, tmp_path, monkeypatch):
    assert fresh_kernel()(2) == 4
    (tmp_path / "source.py").write_text(SOURCE.replace("2 * x", "20 * x"))
    fill_disk(monkeypatch, "nbc")
    assert [fresh_kernel()(2), fresh_kernel()(2)] == [40, 40]
