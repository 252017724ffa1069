"""The package in a process that forks, that has another LLVM, or that belongs to a cluster."""

import subprocess
import sys

import pytest

import kernsmith
from program import REPOSITORY, SUITE

SET_UP = f"""
import os, numpy as np, kernsmith
module = kernsmith.load({str(SUITE / "saxpy.kir")!r})
def works(saxpy):
    y = np.ones(1_000_000, np.float32) if saxpy.device == "cpu" else np.ones(100, np.float32)
    saxpy(2, y, y)
    return (y == 3).all()
"""


def run(*arguments: str) -> str:
    return subprocess.check_output([sys.executable, *arguments], text=True, timeout=240)


def in_child(before: str, after: str) -> str:
    return run("-c", f"{SET_UP}\n{before}\nif os.fork() == 0:\n{after}\nelse:\n    assert os.wait()[1] == 0")


def test_cpu_and_ref_work_after_a_fork() -> None:
    before = "cpu, ref = module.kernel(), module.kernel(device='ref'); assert works(cpu) and works(ref)"
    assert (
        in_child(before, "    print(works(cpu), works(ref), works(module.kernel(unchecked=True)))")
        == "True True True\n"
    )


def test_an_inherited_driver_names_spawn() -> None:
    if "opencl:0" not in kernsmith.devices():
        pytest.skip("there is no OpenCL device")
    after = "    try: works(saxpy)\n    except kernsmith.DeviceError as error: print(error)"
    assert "spawn" in in_child("saxpy = module.kernel(device='opencl'); assert works(saxpy)", after)


@pytest.mark.parametrize("numba_first", [True, False])
def test_beside_numba(numba_first: bool) -> None:
    pytest.importorskip("numba")
    theirs = "import numba; assert numba.njit(lambda v: v + 1)(1) == 2"
    ours = f"{SET_UP}\nassert works(module.kernel())"
    steps = (
        [theirs, ours, theirs] if numba_first else [ours, theirs, ours.replace("kernel()", "kernel(unchecked=True)")]
    )
    assert (
        run("-c", "\n".join(["import os; os.environ['KERNSMITH_CACHE_ENABLED'] = 'false'", *steps, "print('done')"]))
        == "done\n"
    )


def test_the_dask_example() -> None:
    pytest.importorskip("distributed")
    assert "same bits" in run(str(REPOSITORY / "examples/python/over_dask.py"))
