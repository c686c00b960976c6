"""The operators and the modules."""

import copy
import gc
import io
import multiprocessing
import subprocess
import sys

import pytest
import torch
from torch import nn
from torch.fx.experimental.proxy_tensor import make_fx

import bitmill
from bitmill.torch import _kernels, _ops


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture
def w():
    return bitmill.quantize(torch.randn(40, 256), "Q4_K")


def values_of(w):
    return torch.from_numpy(w.dequantize())


def network():
    return nn.Sequential(
        nn.Linear(256, 96), nn.GELU(), nn.Linear(96, 20, bias=False), nn.Linear(20, 8)
    )


def quantized_network():
    with pytest.warns(
        UserWarning, match="1 layers with K = 96 are IQ4_NL, and 1 layers with K = 20 are F16"
    ):
        return bitmill.torch.quantize_(network(), "Q4_K")


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_tensors_give_the_bits_of_arrays(w, dtype):
    x, bias = torch.randn(256, 3, 5).to(dtype).permute(2, 1, 0), torch.randn(40).to(dtype)
    expected = bitmill.matmul(x.float().numpy(), w, bias=bias)
    assert torch.equal(bitmill.matmul(x, w, bias=bias), torch.from_numpy(expected).to(dtype))
    assert torch.equal(bitmill.torch.Linear(w, bias)(x), torch.from_numpy(expected).to(dtype))


def test_experts_and_attention_take_tensors():
    w, x = bitmill.quantize(torch.randn(3, 16, 32).bfloat16(), "Q4_0"), torch.randn(4, 2, 32)
    ids = torch.tensor([[2, 0]] * 4)
    assert (
        bitmill.matmul_experts(x, w, ids).numpy()
        == bitmill.matmul_experts(x.numpy(), w, ids.numpy())
    ).all()
    expected = nn.functional.scaled_dot_product_attention(*[x.transpose(0, 1)] * 3, is_causal=True)
    torch.testing.assert_close(bitmill.attend(x, x, x), expected.transpose(0, 1))
    with pytest.raises(ValueError, match="3"):
        bitmill.matmul_experts(x, w, ids + 1)
    with pytest.raises(NotImplementedError, match="gradient"):
        bitmill.attend(x.clone().requires_grad_(), x, x)


def test_operators_pass_opcheck(w):
    handle = _ops.handle_of(w)
    for bias in (None, torch.randn(40, requires_grad=True)):
        torch.library.opcheck(
            torch.ops.bitmill.linear,
            (torch.randn(2, 3, 256, requires_grad=True), handle, 40, bias, "automatic"),
        )
    torch.library.opcheck(
        torch.ops.bitmill.linear_gradient, (torch.randn(3, 40, requires_grad=True), handle, 256)
    )
    torch.library.opcheck(
        torch.ops.bitmill.embedding, (torch.tensor([[3, 0]]), handle, 256, torch.bfloat16)
    )


@pytest.mark.parametrize("shape", [(256,), (2, 3, 256)])
def test_gradients_are_those_of_the_expanded_weights(w, monkeypatch, shape):
    monkeypatch.setattr(_ops, "BAND_WEIGHTS", 7 * 256)
    x, bias = torch.randn(shape, requires_grad=True), torch.randn(40, requires_grad=True)
    direction = torch.randn(*shape[:-1], 40)
    expected = torch.autograd.grad(x @ values_of(w).T + bias, (x, bias), direction)
    y = bitmill.matmul(x, copy.copy(w), bias=bias)  # the graph alone keeps this copy alive
    gc.collect()
    torch.testing.assert_close(torch.autograd.grad(y, (x, bias), direction), expected)


def test_compiles_into_one_graph_that_serves_other_weights():
    x = torch.randn(5, 256, requires_grad=True)
    for model, stance in (
        (quantized_network(), "default"),
        (quantized_network(), "fail_on_recompile"),
    ):
        with torch.compiler.set_stance(stance):
            y = torch.compile(model, fullgraph=True, backend="aot_eager")(x)
        assert torch.equal(y, model(x))
        torch.testing.assert_close(
            torch.autograd.grad(y.sum(), x), torch.autograd.grad(model(x).sum(), x)
        )


def test_tracers_see_the_operator(w):
    layer, x = bitmill.torch.Linear(w), torch.randn(2, 256)
    for graph in (make_fx(layer)(x), torch.export.export(layer, (x,)).module()):
        assert torch.equal(graph(-x), layer(-x))


def test_compiles_with_inductor(w):
    layer = bitmill.torch.Linear(w)
    compiled = torch.compile(lambda x: layer(x * 2).relu(), fullgraph=True, dynamic=True)
    for tokens in (3, 17):
        x = torch.randn(tokens, 256)
        assert torch.equal(compiled(x), layer(x * 2).relu())


def test_quantize_swaps_what_it_is_asked_to():
    model, x = network(), torch.randn(4, 256)
    model.append(nn.Linear(8, 20)).append(model[3])
    expected = model(x)
    assert bitmill.torch.quantize_(model, "F16", only=lambda name, layer: name != "2") is model
    assert [type(layer) is bitmill.torch.Linear for layer in model] == [
        True,
        False,
        False,
        True,
        True,
        True,
    ]
    assert model[3] is model[5]
    torch.testing.assert_close(model(x), expected, atol=1e-3, rtol=0)
    assert model.bfloat16()(x.bfloat16()).dtype == torch.bfloat16
    with pytest.raises(ValueError, match="not to 'IQ2_XS'"):
        bitmill.torch.quantize_(model, "IQ2_XS")
    with pytest.raises(ValueError, match="Sequential"):
        bitmill.torch.quantize_(nn.Linear(32, 32), "Q8_0")


def test_models_are_saved_whole_or_as_a_state_dict():
    model, other, x = quantized_network(), quantized_network(), torch.randn(2, 256)
    expected = model(x)
    whole, state = io.BytesIO(), io.BytesIO()
    torch.save(model, whole)
    torch.save(model.state_dict(), state)
    twin = copy.deepcopy(model)
    del model
    gc.collect()
    other.load_state_dict(torch.load(io.BytesIO(state.getvalue())))
    for same in (twin, other, torch.load(io.BytesIO(whole.getvalue()), weights_only=False)):
        assert torch.equal(same(x), expected)


@pytest.mark.skipif(sys.platform != "linux", reason="it counts threads in /proc")
def test_products_run_on_the_threads_of_pytorch(repository):
    script = """
import os, torch, bitmill, sys
torch.set_num_threads(3)
torch.ones(2**22).sum()
layer = bitmill.torch.Linear(bitmill.open(sys.argv[1]).weights("sample.Q4_K"))
before = set(os.listdir("/proc/self/task"))
layer(torch.ones(64, 768))
assert set(os.listdir("/proc/self/task")) == before
torch.set_num_threads(5)
layer(torch.ones(64, 768))
assert len(os.listdir("/proc/self/task")) > len(before)
"""
    sample = repository / "examples/sample.gguf"
    subprocess.run([sys.executable, "-c", script, sample], check=True)


def multiply_in_child(layer, x, expected):
    sys.exit(0 if bitmill.matmul(x, layer.weights).tolist() == expected else 1)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_does_not_wait_for_the_threads_of_its_parent(w):
    layer, x = bitmill.torch.Linear(w), torch.randn(8, 256)
    child = multiprocessing.get_context("fork").Process(
        target=multiply_in_child, args=(layer, x, layer(x).tolist()), daemon=True
    )
    child.start()
    child.join(120)
    assert child.exitcode == 0


@pytest.mark.skipif(bitmill.has_cuda, reason="this build has CUDA")
def test_a_build_without_cuda_says_so(w):
    with pytest.raises(NotImplementedError, match="built without CUDA"):
        _kernels._uploaded(w, torch.device("cuda", 0))


@pytest.mark.skipif(not (bitmill.has_cuda and torch.cuda.is_available()), reason="there is no card")
def test_cuda_tensors_run_on_the_current_stream(w):
    layer = bitmill.torch.Linear(w, torch.randn(40)).cuda()
    with torch.cuda.stream(torch.cuda.Stream()):
        x = torch.randn(9, 256, device="cuda", requires_grad=True)
        expected = x @ values_of(w).cuda().T + layer.bias
        torch.testing.assert_close(layer(x), expected, atol=0.1, rtol=0)
        torch.testing.assert_close(
            torch.autograd.grad(layer(x).sum(), x), torch.autograd.grad(expected.sum(), x)
        )
