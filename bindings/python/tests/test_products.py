"""matmul, experts and attention on NumPy's arrays and on others."""

import multiprocessing
import sys
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import array_api_strict
import numpy as np
import pytest

import bitmill


def error_of(actual, expected):
    assert actual.shape == expected.shape
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)


@pytest.fixture
def w(normal):
    return bitmill.quantize(normal(40, 256), "Q4_K")


@pytest.mark.parametrize("leading", [(), (1,), (5,), (2, 3), (2, 1, 3, 2)])
def test_any_leading_dimensions(w, normal, leading):
    x, bias = normal(*leading, 256), normal(40)
    assert error_of(bitmill.matmul(x, w), x @ w.dequantize().T) < 0.01
    exact = bitmill.matmul(x, w, bias=bias, activations="f32")
    assert error_of(exact, x @ w.dequantize().T + bias) < 1e-6


def test_empty_arrays(w):
    assert bitmill.matmul(np.ones((3, 0, 256), np.float32), w).shape == (3, 0, 40)
    assert (
        bitmill.matmul(np.ones((2, 0)), bitmill.quantize(np.ones((3, 0)), "Q4_0")).tolist()
        == [[0] * 3] * 2
    )
    assert bitmill.matmul(np.ones((2, 32)), bitmill.quantize(np.ones((0, 32)), "Q4_0")).shape == (
        2,
        0,
    )


def test_any_strides_give_the_same_bits(w, normal):
    x = normal(4, 6, 3, 512)
    x.flags.writeable = False
    for view in (
        x[..., :256],
        x[..., ::2],
        x[::2, :, 1, 256:],
        x[:, 1:4, :, :256],
        x[::2, ::3, ::2, :256],
        x[::-1, 0, 0, :256],
        x[..., :256].swapaxes(0, 2),
        x[0, 0, 0, 255::-1],
        np.broadcast_to(x[0, 0, 0, :256], (3, 2, 256)),
    ):
        alone = [bitmill.matmul(row.copy(), w) for row in view.reshape(-1, 256)]
        assert np.array_equal(bitmill.matmul(view, w).reshape(-1, 40), alone)


def test_the_result_has_the_kind_and_type_of_x(w, normal):
    x = normal(3, 256).astype(np.float16)
    wide = bitmill.matmul(x.astype(np.float32), w)
    assert np.array_equal(bitmill.matmul(x, w), wide.astype(np.float16))
    assert bitmill.matmul(x, w).dtype == np.float16
    assert bitmill.matmul(x.astype(np.float64), w).dtype == np.float32
    foreign = array_api_strict.asarray(x.astype(np.float32))
    y = bitmill.matmul(foreign, w)
    assert type(y) is type(foreign)
    assert np.array_equal(np.from_dlpack(y), wide)


def test_x_is_not_copied(w):
    x = np.ones((2048, 512), np.float32)[:, :256]
    tracemalloc.start()
    y = bitmill.matmul(x, w)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert y.nbytes <= peak < y.nbytes + 4096


def test_mistakes_have_the_messages_of_the_library(w):
    x = np.ones((2, 256), np.float32)
    with pytest.raises(ValueError, match=r"^X has 255 columns"):
        bitmill.matmul(x[:, 1:], w)
    with pytest.raises(ValueError, match="bias"):
        bitmill.matmul(x, w, bias=np.ones(3))
    with pytest.raises(ValueError, match="activations 'int4'"):
        bitmill.matmul(x, w, activations="int4")
    with pytest.raises(ValueError, match="one dimension"):
        bitmill.matmul(np.array(1.0), w)
    with pytest.raises(TypeError, match="int64"):
        bitmill.matmul(x.astype(np.int64), w)
    with pytest.raises(TypeError, match="not ndarray"):
        bitmill.matmul(x, x)


def test_threads_share_weights_and_the_gil_is_released(w, normal):
    x = normal(64, 256)
    expected = bitmill.matmul(x, w)
    with ThreadPoolExecutor(4) as pool:
        assert all(
            np.array_equal(y, expected)
            for y in pool.map(lambda _: bitmill.matmul(x, w), range(200))
        )

    # Python itself never switches here, so the other thread can run only within a product.
    allowed, ran = threading.Event(), []
    other = threading.Thread(target=lambda: (allowed.wait(), ran.append(True)))
    other.start()
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)
    try:
        allowed.set()
        assert any(bitmill.matmul(x, w) is None or ran for _ in range(100_000))
    finally:
        sys.setswitchinterval(interval)
        other.join()


def test_the_number_of_threads_changes_no_bit(w, normal):
    x = normal(9, 256)
    expected = bitmill.matmul(x, w)
    for threads in (1, 3):
        bitmill.set_num_threads(threads)
        assert bitmill.get_num_threads() == threads
        assert np.array_equal(bitmill.matmul(x, w), expected)
    bitmill.set_num_threads(0)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_child_multiplies_whatever_its_parent_was_doing(w, normal, method):
    x, done = normal(512, 256), threading.Event()

    def keep_busy():
        while not done.is_set():
            bitmill.matmul(x, w)

    busy = threading.Thread(target=keep_busy)
    busy.start()
    try:
        with multiprocessing.get_context(method).Pool(2) as pool:
            results = pool.starmap_async(bitmill.matmul, [(x, w)] * 4).get(timeout=120)
    finally:
        done.set()
        busy.join()
    assert all(np.array_equal(y, bitmill.matmul(x, w)) for y in results)


def test_experts(normal):
    w = bitmill.quantize(normal(4, 24, 64), "Q8_0")
    x, ids, shares = normal(2, 3, 64), np.arange(12).reshape(2, 3, 2) % 5 - 1, normal(2, 3, 2)
    picked = w.dequantize()[ids] * (ids >= 0)[..., None, None]
    each = np.einsum("btk,btsnk->btsn", x, picked)
    assert error_of(bitmill.matmul_experts(x, w, ids), each) < 0.01
    rows = normal(2, 3, 2, 64)
    summed = np.einsum("btsk,btsnk,bts->btn", rows, picked, shares)
    assert error_of(bitmill.matmul_experts(rows, w, ids, weights=shares), summed) < 0.01
    with pytest.raises(ValueError, match="4"):
        bitmill.matmul_experts(x, w, ids + 1)
    with pytest.raises(ValueError, match="do not suit"):
        bitmill.matmul_experts(x, w, ids[0])
    with pytest.raises(ValueError, match=r"\[N, K\]"):
        bitmill.matmul(x, w)


def attention(q, k, v, mask):
    k, v = (np.repeat(part, q.shape[-2] // k.shape[-2], -2).astype(np.float64) for part in (k, v))
    scores = np.einsum("...thw,...khw->...htk", q, k) / np.sqrt(q.shape[-1]) + mask[..., None, :, :]
    shares = np.exp(scores) / np.exp(scores).sum(-1, keepdims=True)
    return np.einsum("...htk,...khw->...thw", shares, v)


def causal(tokens, keys):
    return np.triu(np.full((tokens, keys), -np.inf), keys - tokens + 1)


def test_attention_over_arrays(normal):
    q, k, v = (
        normal(2, 5, 4, 32),
        normal(2, 2, 9, 32).swapaxes(1, 2),
        normal(2, 9, 2, 16).astype(np.float16),
    )
    y = bitmill.attend(q, k, v)
    assert error_of(y, attention(q, k, v, causal(5, 9))) < 1e-5
    assert np.array_equal(bitmill.attend(q[1, 4:], k[1], v[1]), y[1, 4:])
    mask = normal(2, 5, 9)
    assert (
        error_of(bitmill.attend(q, k, v, causal=False, mask=mask), attention(q, k, v, mask)) < 1e-5
    )
    shared = np.broadcast_to(k[:1], k.shape)
    assert error_of(bitmill.attend(q, shared, v), attention(q, shared, v, causal(5, 9))) < 1e-5
    with pytest.raises(ValueError, match="do not suit"):
        bitmill.attend(q, k[:1], v[:1])
    with pytest.raises(ValueError, match="heads"):
        bitmill.attend(q[:, :, :3], k, v)


def test_attention_over_a_quantized_cache(normal):
    q, k, v = normal(7, 4, 32), normal(7, 2, 32), normal(7, 2, 32)
    keys, values = bitmill.Cache("Q8_0", 2, 32), bitmill.Cache("F16", 2, 32)
    steps = []
    for token in range(7):
        keys.append(normal(2, 2, 32))
        keys.truncate(token)
        keys.append(k[token, None])
        values.append(v[token, None])
        steps.append(bitmill.attend(q[token, None], keys, values)[0])
    assert np.array_equal(bitmill.attend(q, keys, values), steps)
    assert error_of(np.array(steps), attention(q, k, v, causal(7, 7))) < 0.01
    with pytest.raises(ValueError, match="do not continue"):
        keys.append(q)
