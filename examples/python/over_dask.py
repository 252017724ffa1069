"""Runs a kernel over each chunk of a dask.array, on a distributed cluster.

Usage: python over_dask.py [SCHEDULER_ADDRESS]

With no address it starts a local cluster. The kernel travels as IR, and each worker compiles it for its own processor.
"""

import sys

import dask.array as da
import numpy as np
from distributed import Client, LocalCluster

import kernsmith

SOURCE = """
// The mean of each element and its two neighbours in the row.
kernel smooth(x: in f32[H, W], y: out f32[H, W]) block(64, 4) threads(W, H) {
  let col = global_idx.x;
  let row = global_idx.y;
  if col < W && row < H {
    y[row, col] = (x[row, max(col - 1, 0)] + x[row, col] + x[row, min(col + 1, W - 1)]) / 3;
  }
}
"""


def main(address: str | None = None) -> None:
    smooth = kernsmith.parse(SOURCE).kernel()
    with Client(address or LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)):
        x = da.random.default_rng(1).random((2000, 3000), dtype=np.float32, chunks=(1000, 1000))
        y = da.map_overlap(smooth, x, depth={1: 1}, boundary="nearest", meta=np.empty((0, 0), np.float32))
        inner = (x[:, :-2] + x[:, 1:-1] + x[:, 2:]) / 3
        if not (y[:, 1:-1] == inner).all().compute():
            sys.exit("the kernel and Dask differ")
        print(f"{y.npartitions} chunks, with the same bits as Dask's own arithmetic")


if __name__ == "__main__":
    main(*sys.argv[1:])
