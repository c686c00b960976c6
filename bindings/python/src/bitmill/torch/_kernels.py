"""The compiled module's calls on tensors: on PyTorch's own threads, or on its current stream."""

import ctypes

import torch
from torch import Tensor, to_dlpack

from bitmill import _core
from bitmill._arrays import indices
from bitmill._weights import Weights


def _borrow_openmp() -> None:
    """Where PyTorch has no such runtime, as on Windows, bitmill keeps to its own threads."""
    library = ctypes.CDLL(torch._C.__file__)  # whose dependencies are searched too
    names = ("GOMP_parallel", "GOMP_barrier", "omp_get_thread_num", "omp_get_num_threads")
    if all(hasattr(library, name) for name in names):
        _core.use_openmp(
            *(ctypes.cast(library[name], ctypes.c_void_p).value or 0 for name in names)
        )


_borrow_openmp()


def _uploaded(w: Weights, device: torch.device) -> "_core.Uploaded":
    if device.type != "cuda":
        raise NotImplementedError(f"bitmill runs on the CPU and on CUDA, and not on {device}")
    if not hasattr(_core, "upload"):
        raise NotImplementedError(
            "this bitmill was built without CUDA; install it again with "
            "`pip install --force-reinstall -Ccmake.define.BITMILL_CUDA=ON`, or use the CPU"
        )
    if device.index not in w._uploads:
        w._uploads[device.index] = _core.upload(w._matrix, device.index)
    return w._uploads[device.index]


def _multiply_on_card(
    x: Tensor, w: Weights, y: Tensor, bias: Tensor | None, activations: str
) -> None:
    def export(tensor: Tensor | None) -> object:  # a capsule serves one call
        return None if tensor is None else to_dlpack(tensor)

    uploaded = _uploaded(w, x.device)
    workspace = x.new_empty(
        uploaded.workspace_bytes(export(y), export(bias), activations), dtype=torch.uint8
    )
    stream = torch.cuda.current_stream(x.device).cuda_stream
    uploaded.matmul(
        export(x.contiguous()), export(y), export(bias), activations, export(workspace), stream
    )


def multiply(x: Tensor, w: Weights, bias: Tensor | None, activations: str) -> Tensor:
    if bias is not None:
        if bias.device != x.device:
            raise ValueError(f"x is on {x.device} but the bias is on {bias.device}")
        bias = bias.float().contiguous()
    *leading, _ = x.shape or (1,)
    y = x.new_empty(*leading, w.shape[0])  # PyTorch is slower to take a tuple
    if x.is_cpu:
        terms = None if bias is None else to_dlpack(bias)
        _core.matmul(
            to_dlpack(x), w._matrix, to_dlpack(y), terms, activations, torch.get_num_threads()
        )
    else:
        _multiply_on_card(x, w, y, bias, activations)
    return y


def gather(ids: Tensor, w: Weights, dtype: torch.dtype) -> Tensor:
    rows = ids.new_empty((*ids.shape, w.shape[1]), dtype=dtype)
    if ids.is_cpu:
        w._matrix.gather(indices(ids.numpy()).reshape(-1), to_dlpack(rows))
        return rows
    narrow = ids.clamp(-1, w.shape[0]).int().contiguous()  # such a row becomes NaN
    uploaded = _uploaded(w, ids.device)
    uploaded.gather(
        to_dlpack(narrow), to_dlpack(rows), torch.cuda.current_stream(ids.device).cuda_stream
    )
    return rows
