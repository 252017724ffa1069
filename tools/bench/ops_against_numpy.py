"""Times kernsmith.ops beside NumPy, in turns, and checks that the answers agree."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kernsmith import ops

Array = NDArray[Any]
ROUNDS = 7


def softmax(x: Array) -> Array:
    y: Array = x - x.max(-1, keepdims=True)
    np.exp(y, out=y)
    y /= y.sum(-1, keepdims=True)
    return y


def layer_norm(x: Array, weight: Array, bias: Array) -> Array:
    y: Array = x - x.mean(-1, keepdims=True)
    y /= np.sqrt((y * y).mean(-1, keepdims=True) + 1e-5)
    y *= weight
    y += bias
    return y


def race(name: str, ours: Callable[..., Array], theirs: Callable[..., Array], *arrays: Array) -> None:
    tolerance = 1e-5 if arrays[0].dtype.kind == "f" else 0
    np.testing.assert_allclose(ours(*arrays), theirs(*arrays), rtol=tolerance, atol=tolerance)
    best = [float("inf")] * 2
    for _ in range(ROUNDS):
        for side, work in enumerate((ours, theirs)):
            start = time.perf_counter()
            work(*arrays)
            best[side] = min(best[side], 1e3 * (time.perf_counter() - start))
    print(f"{name:<24}{best[0]:8.2f} ms   NumPy {best[1]:8.2f} ms  {best[1] / best[0]:6.2f}x")


def main() -> None:
    print("NumPy", np.__version__)
    generator = np.random.default_rng(1)
    for rows, columns in [(4096, 1024), (1024, 4096), (16384, 100), (128, 50257)]:
        x = generator.standard_normal((rows, columns), dtype=np.float32)
        race(f"softmax {rows}x{columns}", ops.softmax, softmax, x)
        race(f"layer norm {rows}x{columns}", ops.layer_norm, layer_norm, x, x[0], x[1])
    race("sort 2^24 u32", ops.sort, np.sort, generator.integers(0, 2**32, 2**24, dtype=np.uint32))


if __name__ == "__main__":
    main()
