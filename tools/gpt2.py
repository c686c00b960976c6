"""Fetching GPT-2 and writing GGUF files that credit it. Imported by the scripts beside it."""

from pathlib import Path

import numpy as np
from gguf.gguf_writer import GGUFWriter
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file

from formats import Floats

MODEL_ID = "openai-community/gpt2"
MODEL_URL = f"https://huggingface.co/{MODEL_ID}"


def fetch(filename: str) -> Path:
    """One file of the model, downloaded into Hugging Face's cache unless it is there already."""
    return Path(hf_hub_download(MODEL_ID, filename))


def load_tensors() -> dict[str, Floats]:
    """The parameters by their Hugging Face names, each matrix with one row for each output."""
    tensors: dict[str, Floats] = {}
    for name, tensor in load_file(fetch("model.safetensors")).items():
        if name.endswith((".attn.bias", ".attn.masked_bias")):  # causal masks, not parameters
            continue
        # The layers' matrices are stored as [input, output]; the embeddings need no change.
        tensors[name] = np.asarray(tensor.T if name.startswith("h.") else tensor, np.float32)
    return tensors


def start_file(path: Path, architecture: str, name: str) -> GGUFWriter:
    writer = GGUFWriter(path, architecture)
    writer.add_name(name)
    writer.add_author("OpenAI")
    writer.add_source_url(MODEL_URL)
    writer.add_license("mit")
    writer.add_license_name("Modified MIT License")
    writer.add_license_link("https://github.com/openai/gpt-2/blob/master/LICENSE")
    return writer


def finish_file(writer: GGUFWriter) -> None:
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
