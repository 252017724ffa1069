"""Times a warm call of a small kernel against a call of a Numba function with the same arrays."""

import timeit
from collections.abc import Callable

import numba
import numpy as np
from numpy.typing import NDArray

import kernsmith

SOURCE = """
kernel saxpy(a: f32, x: in f32[N], y: inout f32[N]) block(32) threads(N) {
  let i = global_idx.x;
  if i < N {
    y[i] += a * x[i];
  }
}
"""


def saxpy(a: float, x: NDArray[np.float32], y: NDArray[np.float32]) -> None:
    for i in range(len(x)):
        y[i] += a * x[i]


def main() -> None:
    arrays = {name: np.ones(32, np.float32) for name in "xyuv"}
    functions: dict[str, Callable[..., None]] = {
        "kernsmith": kernsmith.parse(SOURCE).kernel(),
        "Numba": numba.njit(saxpy),
    }
    # Each call has other arrays than the one before, so that nothing is gained by remembering them.
    two_calls = "f(0.5, x, y); f(0.5, u, v)"
    best = dict.fromkeys(functions, float("inf"))
    repeats = 10_000
    for _ in range(30):
        for name, function in functions.items():
            seconds = timeit.timeit(two_calls, number=repeats, globals={"f": function, **arrays})
            best[name] = min(best[name], 1e9 * seconds / (2 * repeats))
    print(", ".join(f"{name} {time:.0f} ns" for name, time in best.items()), end=": ")
    print(f"{best['kernsmith'] / best['Numba']:.2f} times Numba's time")


if __name__ == "__main__":
    main()
