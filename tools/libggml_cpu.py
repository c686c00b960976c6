"""ggml's MUL_MAT, called in libggml-cpu. Imported by the scripts beside it."""

import ctypes
import time
import weakref
from ctypes import POINTER, c_bool, c_char_p, c_int, c_int64, c_size_t, c_void_p
from itertools import takewhile
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from formats import Bytes, Floats, Format, block_bytes, block_weights

SPARE_BYTES = 1 << 20  # of a context, for its graph and the headers of its tensors


class _InitParams(ctypes.Structure):
    _fields_ = (("mem_size", c_size_t), ("mem_buffer", c_void_p), ("no_alloc", c_bool))


# The result and the parameters of each function, by its name after "ggml_".
_SIGNATURES: dict[str, tuple[type | None, list[type]]] = {
    "version": (c_char_p, []),
    "init": (c_void_p, [_InitParams]),
    "free": (None, [c_void_p]),
    "new_tensor_2d": (c_void_p, [c_void_p, c_int, c_int64, c_int64]),
    "get_data": (c_void_p, [c_void_p]),
    "mul_mat": (c_void_p, [c_void_p, c_void_p, c_void_p]),
    "new_graph": (c_void_p, [c_void_p]),
    "build_forward_expand": (None, [c_void_p, c_void_p]),
    "cpu_has_avx512": (c_int, []),
    "cpu_has_avx2": (c_int, []),
    "cpu_has_neon": (c_int, []),
    "backend_cpu_init": (c_void_p, []),
    "backend_cpu_reg": (c_void_p, []),
    "backend_cpu_buffer_type": (c_void_p, []),
    "backend_cpu_set_n_threads": (None, [c_void_p, c_int]),
    "backend_get_device": (c_void_p, [c_void_p]),
    "backend_reg_get_proc_address": (c_void_p, [c_void_p, c_char_p]),
    "backend_alloc_ctx_tensors_from_buft": (c_void_p, [c_void_p, c_void_p]),
    "backend_buffer_free": (None, [c_void_p]),
    "backend_supports_op": (c_bool, [c_void_p, c_void_p]),
    "backend_tensor_set": (None, [c_void_p, c_void_p, c_size_t, c_size_t]),
    "backend_graph_compute": (c_int, [c_void_p, c_void_p]),
    "backend_free": (None, [c_void_p]),
}


class GgmlCpu:
    """The CPU backend, on one thread."""

    def __init__(self, path: Path) -> None:
        self.api = SimpleNamespace()
        try:
            # Not every build tells the loader to look for the base library beside this one.
            if (base := path.with_name(path.name.replace("-cpu", "-base"))).exists():
                ctypes.CDLL(str(base.resolve()))
            library = ctypes.CDLL(str(path.resolve()))
            for name, (result, parameters) in _SIGNATURES.items():
                function = library[f"ggml_{name}"]
                function.restype, function.argtypes = result, parameters
                setattr(self.api, name, function)
        except (OSError, AttributeError) as error:
            raise SystemExit(
                f"error: {error}\nPass ggml's libggml-cpu.so, with libggml-base.so beside it."
            ) from error
        self.backend = self.api.backend_cpu_init()
        weakref.finalize(self, self.api.backend_free, self.backend)
        self.api.backend_cpu_set_n_threads(self.backend, 1)
        self._scratch = np.empty(0, np.uint8)

    def instruction_set(self) -> str | None:
        """None for a build without fast kernels, such as conda-forge's for x86."""
        sets = {"avx512": "AVX-512", "avx2": "AVX2", "neon": "NEON"}
        built = (title for name, title in sets.items() if getattr(self.api, f"cpu_has_{name}")())
        return next(built, None)

    def describe(self) -> str:
        kernels = self.instruction_set() or "neither AVX2 nor NEON"
        return f"ggml {self.api.version().decode()} with {kernels}"

    def buffer_types(self) -> list[int]:
        """Those that repack weights, best first, and then plain memory."""
        api = self.api
        address = api.backend_reg_get_proc_address(
            api.backend_cpu_reg(), b"ggml_backend_dev_get_extra_bufts"
        )
        list_extras = ctypes.CFUNCTYPE(POINTER(c_void_p), c_void_p)(address)
        extras = list_extras(api.backend_get_device(self.backend))
        return [*takewhile(bool, extras), api.backend_cpu_buffer_type()]

    def scratch_context(self, data_bytes: int) -> int:
        """One at a time. They share their memory, so that products do not pay for fresh pages."""
        if self._scratch.size < data_bytes + SPARE_BYTES:
            self._scratch = np.ones(data_bytes + SPARE_BYTES, np.uint8)
        return int(self.api.init(_InitParams(self._scratch.size, self._scratch.ctypes.data)))


class GgmlWeights:
    """A copy of the blocks, which is repacked where ggml can do that."""

    def __init__(self, ggml: GgmlCpu, fmt: Format, blocks: Bytes) -> None:
        self._ggml, api = ggml, ggml.api
        rows, row_bytes = blocks.shape
        columns = row_bytes // block_bytes(fmt) * block_weights(fmt)
        for buffer_type in ggml.buffer_types():
            context = api.init(_InitParams(SPARE_BYTES, None, True))
            self._tensor = api.new_tensor_2d(context, fmt.value, columns, rows)
            buffer = api.backend_alloc_ctx_tensors_from_buft(context, buffer_type)
            x = api.new_tensor_2d(context, Format.F32.value, columns, 1)
            product = api.mul_mat(context, self._tensor, x)
            if buffer and api.backend_supports_op(ggml.backend, product):
                api.backend_tensor_set(self._tensor, blocks.ctypes.data, 0, blocks.size)
                weakref.finalize(self, api.free, context)
                weakref.finalize(self, api.backend_buffer_free, buffer)
                return
            api.backend_buffer_free(buffer)
            api.free(context)
        raise SystemExit(f"error: ggml cannot multiply {rows} x {columns} weights in {fmt.name}")

    def multiply(self, x: Floats, y: Floats) -> float:
        """Writes the product to y. Returns the seconds it took, without the copies of x and y."""
        api = self._ggml.api
        context = self._ggml.scratch_context(x.nbytes + y.nbytes)
        try:
            tokens = api.new_tensor_2d(context, Format.F32.value, x.shape[1], len(x))
            ctypes.memmove(api.get_data(tokens), x.ctypes.data, x.nbytes)
            product = api.mul_mat(context, self._tensor, tokens)
            graph = api.new_graph(context)
            api.build_forward_expand(graph, product)
            start = time.perf_counter()
            status = api.backend_graph_compute(self._ggml.backend, graph)
            seconds = time.perf_counter() - start
            if status != 0:
                raise SystemExit(f"error: ggml's product failed with status {status}")
            ctypes.memmove(y.ctypes.data, api.get_data(product), y.nbytes)
            return seconds
        finally:
            api.free(context)
