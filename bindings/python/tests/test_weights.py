"""Making, reading and storing weights."""

import copy
import gc
import importlib.metadata
import os
import pickle
import signal
import sys
import threading
from pathlib import Path

import numpy as np
import pytest

import bitmill
from bitmill import _progress, _quantize


def test_the_package_is_installed_typed_and_needs_only_numpy(repository):
    folder = Path(bitmill.__file__).parent
    assert not folder.is_relative_to(repository)
    assert (folder / "py.typed").exists()
    assert bitmill.__version__ == importlib.metadata.version("bitmill")
    assert [r for r in importlib.metadata.requires("bitmill") if "extra" not in r] == [
        "numpy>=1.24"
    ]


@pytest.mark.parametrize("name", ["Q4_0", "Q8_0", "Q5_1", "BF16"])
def test_quantize_writes_the_blocks_of_ggml(repository, name):
    vectors = repository / "tests/data/vectors"
    w = bitmill.quantize(np.fromfile(vectors / "input.values", "<f4").reshape(8, 256), name)
    expected = (vectors / f"{name}.quantized").read_bytes()
    assert (w.shape, w.format, w.nbytes) == ((8, 256), name, len(expected))
    assert w.__getstate__()["blocks"] == expected


def test_quantize_takes_any_layout_type_and_importance(normal, monkeypatch):
    values = normal(40, 256).astype(np.float16)
    expected = bitmill.quantize(values, "Q4_K").dequantize()
    assert np.linalg.norm(expected - values) < 0.08 * np.linalg.norm(expected)
    monkeypatch.setattr(_quantize, "BAND_WEIGHTS", 1000)
    for same in (np.asfortranarray(values), values.astype(np.float64), values.reshape(2, 20, 256)):
        assert np.array_equal(
            bitmill.quantize(same, "Q4_K").dequantize().reshape(40, 256), expected
        )

    importance = np.where(np.arange(256) % 8 == 0, 1000, 1)
    weighted = bitmill.quantize(values, "Q4_K", importance=importance).dequantize()
    assert ((weighted - values) ** 2 @ importance).sum() < (
        (expected - values) ** 2 @ importance
    ).sum()
    values[31, 7] = np.nan
    with pytest.raises(ValueError, match="counting from row 30"):
        bitmill.quantize(values, "Q4_K")


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: bitmill.quantize(np.ones((2, 100)), "Q4_K"), ValueError, "multiple of 256"),
        (lambda: bitmill.quantize(np.ones((2, 256)), "q4"), ValueError, "no format 'q4'"),
        (lambda: bitmill.quantize(np.ones((2, 256)), "IQ2_XS"), NotImplementedError, "IQ2_XS"),
        (lambda: bitmill.quantize(np.ones(256), "Q4_K"), ValueError, r"\(256,\)"),
        (lambda: bitmill.quantize(np.ones((2, 256), int), "Q4_K"), TypeError, "float32"),
        (lambda: bitmill.quantize([[1.0]], "F32"), TypeError, "not list"),
        (lambda: bitmill.ternarize(np.ones((2, 8)), "other"), ValueError, "abs_mean"),
        (lambda: bitmill.quantize(np.ones((2, 8)), "F16").rows([2]), ValueError, "2"),
        (lambda: bitmill.quantize(np.ones((2, 8)), "F16").rows([2**32]), ValueError, "32 bits"),
        (lambda: bitmill.open("absent.gguf"), FileNotFoundError, "absent.gguf"),
        (lambda: bitmill.open(__file__), ValueError, "not a GGUF file"),
        (lambda: bitmill.open(Path(__file__).parent), FileNotFoundError, "config.json"),
        (lambda: bitmill.set_num_threads(-1), ValueError, "-1 threads"),
    ],
)
def test_mistakes_raise_the_usual_exceptions(call, error, words):
    with pytest.raises(error, match=words):
        call()


def test_a_gguf_file_gives_weights_that_outlive_it(repository, normal):
    model = bitmill.open(repository / "examples/sample.gguf")
    assert model.tensors["sample.Q4_K"] == ((48, 768), True)
    assert isinstance(model.metadata["general.architecture"], str)
    with pytest.raises(KeyError, match="no tensor 'absent'"):
        model.weights("absent")
    all_weights = [pickle.loads(pickle.dumps(model)).weights(name) for name in model.tensors]
    del model
    gc.collect()
    x = normal(3, 768)
    for w in all_weights:
        y = bitmill.matmul(x, w)
        assert np.linalg.norm(y - x @ w.dequantize().T) < 0.02 * np.linalg.norm(y), w
        for same in (
            w.packed(),
            pickle.loads(pickle.dumps(w)),
            pickle.loads(pickle.dumps(w.packed())),
        ):
            assert np.array_equal(bitmill.matmul(x, same), y), w
        assert np.array_equal(w.packed().rows([[5], [0]]), w.dequantize()[[[5], [0]]])


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
@pytest.mark.parametrize(
    ("model", "file", "name"),
    [
        ("examples/sample.gguf", "", "sample.F16"),
        ("tests/data/tiny_llama", "model.safetensors", "model.embed_tokens.weight"),
    ],
)
def test_packed_weights_give_back_the_pages_of_their_file(repository, model, file, name):
    def resident():
        after = Path("/proc/self/smaps").read_text().split(f"{repository / model / file}\n")[1:]
        return sum(int(part.split("Rss:")[1].split()[0]) for part in after)

    opened = bitmill.open(repository / model)
    in_place = opened.weights(name)
    values = in_place.dequantize()
    before = resident()
    packed = opened.weights(name, packed=True)
    assert resident() < before
    assert (packed.dequantize() == values).all()
    assert (in_place.dequantize() == values).all()


def test_a_folder_gives_the_values_of_its_maker(repository):
    for folder in (repository / "tests/data/checkpoints").iterdir():
        model = bitmill.open(folder)
        (name,) = model.tensors
        w = pickle.loads(pickle.dumps(model.weights(name).packed()))
        expected = np.fromfile(folder / "expected.values", "<f4").reshape(model.tensors[name].shape)
        assert np.abs(w.dequantize() - expected).max() <= 2**-22 * np.abs(expected).max(), folder
        assert {"quantization", "quantization_config"} & set(model.metadata)
    experts = bitmill.open(repository / "tests/data/checkpoints/gpt_oss")
    assert np.array_equal(
        experts.weights("layer", 2).dequantize(), experts.weights("layer").dequantize()[2]
    )


def test_ternary_weights(repository, normal):
    values = normal(20, 100)
    w = pickle.loads(pickle.dumps(bitmill.ternarize(values, "manual", 0.5)))
    assert w.format == "ternary"
    assert np.array_equal(np.sign(w.dequantize()), np.sign(values) * (np.abs(values) > 0.5))
    x = normal(2, 100)
    assert np.allclose(bitmill.matmul(x, w), x @ w.dequantize().T, atol=1e-4)

    stored = bitmill.open(repository / "tests/data/checkpoints/bitnet").weights("layer.weight")
    assert np.array_equal(stored.packed().to_ternary().dequantize(), stored.dequantize())
    with pytest.raises(ValueError, match="row 0"):
        bitmill.quantize(values, "F32").to_ternary()


def test_pickles_of_version_1_still_open(repository):
    """These bytes never change. They hold the checkpoints' layers, the last as ternary weights."""
    stored = pickle.loads((Path(__file__).parent / "data/version_1.pickle").read_bytes())
    assert [w.format for w in stored.values()] == [
        "A4_64",
        "A3_32",
        "NF4",
        "F8_64",
        "MXFP4",
        "ternary",
    ]
    for case, w in stored.items():
        expected = np.fromfile(
            repository / "tests/data/checkpoints" / case / "expected.values", "<f4"
        )
        assert np.array_equal(w.dequantize().ravel(), expected), case


def test_stored_weights_are_checked(normal):
    w = bitmill.quantize(normal(20, 32), "Q8_0")
    assert copy.deepcopy(w) is w
    for change, words in (
        ({"version": 2}, "version 2"),
        ({"blocks": b"x"}, "got 1"),
        ({"shape": (21, 32)}, "714"),
    ):
        with pytest.raises(ValueError, match=words):
            bitmill.Weights.__new__(bitmill.Weights).__setstate__(w.__getstate__() | change)


def test_long_work_shows_progress(normal, monkeypatch, capsys):
    bitmill.quantize(normal(4, 256), "Q4_K")
    assert capsys.readouterr().err == ""
    seconds = iter(range(0, 10**6, 20))
    monkeypatch.setattr(_progress.time, "monotonic", lambda: next(seconds))
    monkeypatch.setattr(_quantize, "BAND_WEIGHTS", 256)
    bitmill.quantize(normal(4, 256), "Q4_K")
    assert "quantizing to Q4_K, 50%" in capsys.readouterr().err


def test_long_work_stops_on_ctrl_c(normal, request):
    # A shell starts its background jobs with SIGINT ignored.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    minutes_of_work = np.broadcast_to(normal(1, 4096), (2**19, 4096))
    threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt) as caught:
        bitmill.quantize(minutes_of_work, "Q2_K")
    assert (
        0 <= next(e.locals["first"] for e in caught.traceback if e.name == "write_blocks") < 2**18
    )
