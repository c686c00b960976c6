"""Loads ggml as llama-cpp-python does, with its symbols local, and then the plug-in."""

import ctypes
import sys

base, ggml = (ctypes.CDLL(path, ctypes.RTLD_LOCAL) for path in sys.argv[1:3])
ggml.ggml_backend_load_all()
ggml.ggml_backend_reg_by_name.restype = ctypes.c_void_p
assert not ggml.ggml_backend_reg_by_name(b"bitmill")
assert ctypes.CDLL(sys.argv[3]).bitmill_load() == 0
assert ggml.ggml_backend_reg_by_name(b"bitmill")
