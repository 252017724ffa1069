"""kernsmith.ops against NumPy. test/ops has the operations' own tests."""

import numpy as np
import pytest

import kernsmith as ks
from kernsmith import ops

X = np.random.default_rng(1).standard_normal((3, 40))


def test_each_function_passes_its_options_on() -> None:
    row = X[0]
    close = np.testing.assert_allclose
    close(ops.matmul(X, X, transpose_a=True, bias=row, activation="relu", device="ref"), np.maximum(X.T @ X + row, 0))
    close(ops.sum(X, 0, device="ref"), X.sum(0))
    close(ops.min(X, device="ref"), [X.min()])
    close(ops.max(X, -1, device="ref"), X.max(-1))
    close(ops.argmax(X, 1, device="ref"), X.argmax(1))
    close(ops.prefix_sum(X, exclusive=True, device="ref")[:, 1:], X.cumsum(-1)[:, :-1])
    close(ops.compact(X, X > 0, device="ref"), X[X > 0])
    close(ops.sort(row, descending=True, device="ref"), np.sort(row)[::-1])
    close(ops.sort_pairs(row, np.arange(40), device="ref")[1], np.argsort(row))
    close(ops.transpose(X, device="ref"), X.T)
    close(ops.softmax(X, device="ref"), np.exp(X) / np.exp(X).sum(-1, keepdims=True))
    close(ops.layer_norm(row, row, X[1], epsilon=0, device="ref"), (row - row.mean()) / row.std() * row + X[1])
    close(ops.random(3, seed=5, offset=2, device="ref"), ops.random(5, seed=5, device="ref")[2:])
    edges = np.linspace(0.1, 0.9, 38)
    close(ops.histogram(edges, 37, 0.1, 0.9, device="ref"), np.histogram(edges, 37, (0.1, 0.9))[0])


@pytest.mark.parametrize("device", ks.devices())
def test_views_results_in_place_and_buffers(device: str) -> None:
    x = np.arange(8, dtype=np.int32)
    odd = x[1::2]
    assert ops.prefix_sum(x[::-2], out=odd, device=device) is odd
    assert x.tolist() == [0, 7, 2, 12, 4, 15, 6, 16]
    kept = ops.prefix_sum(ks.to_device(x[:3], device))
    assert (kept.device, kept.numpy().tolist()) == (device, [0, 7, 9])


def test_mistakes_are_named() -> None:
    with pytest.raises(ks.ArgumentError, match="the value of 'x': it is a list"):
        ops.sum([1, 2])
    with pytest.raises(ks.ArgumentError, match="read-only"):
        ops.softmax(X, out=np.broadcast_to(X, X.shape))
