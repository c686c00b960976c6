"""Write a model as GGUF, with some tokens and the logits that transformers gives for them.

    python3 tools/make_logits.py tiny      # rewrites tests/data/tiny_llama*
    python3 tools/make_logits.py smollm2   # writes models/smollm2-F32.*
    BITMILL_CHAT_MODEL=$PWD/models/smollm2-F32 ./dev test -R '^Chat'

It needs tools/requirements-oracles.txt. The tiny model has random weights, and more tokens than
one strand of attention holds.
"""

import argparse
import copy
from pathlib import Path

import numpy as np
import torch
from gguf.constants import LlamaFileType
from transformers import AutoTokenizer, LlamaConfig, LlamaForCausalLM

from formats import REPOSITORY
from gpt2 import finish_file
from make_llama import SMOLLM2_ID, Shape, convert_smollm2, gguf_tensor, start_file
from sample_texts import TEXTS

TINY = Shape(layers=2, width=64, hidden=96, heads=2, kv_heads=1, vocabulary=24)


def tiny_model() -> LlamaForCausalLM:
    torch.manual_seed(0)
    model = LlamaForCausalLM(
        LlamaConfig(
            vocab_size=TINY.vocabulary,
            hidden_size=TINY.width,
            intermediate_size=TINY.hidden,
            num_hidden_layers=TINY.layers,
            num_attention_heads=TINY.heads,
            num_key_value_heads=TINY.kv_heads,
            rope_parameters={"rope_type": "default", "rope_theta": TINY.rope_base},
            rms_norm_eps=1e-5,
        )
    )
    for parameter in model.parameters():
        values = torch.randn_like(parameter) * 0.15 + (parameter.ndim == 1)
        parameter.data = values.half().float()
    return model


def write_tiny(path: Path, model: LlamaForCausalLM) -> None:
    writer = start_file(path, TINY, LlamaFileType.MOSTLY_F16)
    for source, values in model.state_dict().items():
        name, tensor = gguf_tensor(source, values.numpy(), TINY)
        writer.add_tensor(name, tensor.astype(np.float16) if tensor.ndim == 2 else tensor)
    finish_file(writer)


def save_tiny_folder(folder: Path, model: LlamaForCausalLM) -> None:
    copy.deepcopy(model).half().save_pretrained(folder)
    (folder / "generation_config.json").unlink()


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("model", choices=("tiny", "smollm2"))
    if parser.parse_args().model == "tiny":
        path = REPOSITORY / "tests" / "data" / "tiny_llama.gguf"
        model = tiny_model()
        write_tiny(path, model)
        save_tiny_folder(path.with_suffix(""), model)
        tokens = torch.randint(TINY.vocabulary, (530,)).tolist()
    else:
        path = REPOSITORY / "models" / "smollm2-F32.gguf"
        path.parent.mkdir(exist_ok=True)
        convert_smollm2(path, LlamaFileType.ALL_F32)
        model = LlamaForCausalLM.from_pretrained(SMOLLM2_ID, dtype=torch.float32)
        tokens = AutoTokenizer.from_pretrained(SMOLLM2_ID).encode("\n".join(TEXTS.values()))[:640]

    with torch.no_grad():
        logits = model.eval()(torch.tensor([tokens])).logits
    np.array(tokens, "<i4").tofile(path.with_suffix(".tokens"))
    logits.numpy().astype("<f4").tofile(path.with_suffix(".logits"))


if __name__ == "__main__":
    main()
