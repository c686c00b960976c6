"""bitmill.torch.load, against transformers. With BITMILL_DOWNLOADS set, also on SmolLM2."""

import json
import os
import shutil

import gguf
import numpy as np
import peft
import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file

import bitmill


def error_of(actual, expected):
    return ((actual - expected).norm() / expected.norm()).item()


def linear_layers(model):
    return [layer for layer in model.modules() if isinstance(layer, torch.nn.Linear)]


@pytest.mark.parametrize("name", ["tiny_llama", "tiny_llama.gguf"])
def test_gives_the_logits_of_transformers(repository, name):
    data = repository / "tests/data"
    model = bitmill.torch.load(data / name)
    tokens = torch.from_numpy(np.fromfile(data / "tiny_llama.tokens", "<i4"))[None]
    expected = torch.from_numpy(np.fromfile(data / "tiny_llama.logits", "<f4"))
    assert error_of(model(tokens).logits.flatten(), expected) < 1e-5
    assert {type(layer) for layer in linear_layers(model)} == {bitmill.torch.Linear}
    assert sum(parameter.numel() for parameter in model.parameters()) == 5 * 64  # the norms
    assert (
        bitmill.torch.load(data / name, dtype=torch.bfloat16)(tokens).logits.dtype == torch.bfloat16
    )


def write_qwen(path, architecture, extra):
    """With tied embeddings. Its gguf names are those that the gguf package gives."""
    torch.manual_seed(0)
    sizes = {
        "hidden_size": 64,
        "intermediate_size": 96,
        "num_hidden_layers": 1,
        "num_attention_heads": 2,
        "num_key_value_heads": 1,
    }
    config = transformers.AutoConfig.for_model(
        architecture, vocab_size=24, head_dim=32, tie_word_embeddings=True, **sizes
    )
    model = transformers.AutoModelForCausalLM.from_config(config)
    writer = gguf.GGUFWriter(path, architecture)
    writer.add_name("tiny")
    for key, value in {
        "embedding_length": 64,
        "feed_forward_length": 96,
        "block_count": 1,
        "attention.head_count": 2,
        "attention.head_count_kv": 1,
        "attention.key_length": 32,
        "vocab_size": 24,
        "context_length": 99,
    }.items():
        writer.add_uint32(f"{architecture}.{key}", value)
    names = gguf.get_tensor_name_map(getattr(gguf.MODEL_ARCH, architecture.upper()), 1)
    for name, parameter in model.named_parameters():
        parameter.data += 0.1 * torch.randn_like(parameter)
        writer.add_tensor(names.get_name(name, (".weight", ".bias")), parameter.detach().numpy())
    for name, values in extra.items():
        writer.add_tensor(name, values)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return model


@pytest.mark.parametrize("architecture", ["qwen2", "qwen3"])
def test_reads_biases_norms_of_heads_and_tied_embeddings(tmp_path, architecture):
    original, tokens = write_qwen(tmp_path / "tiny.gguf", architecture, {}), torch.arange(24)[None]
    original.save_pretrained(tmp_path)
    for model in (bitmill.torch.load(tmp_path, filename="tiny.gguf"), bitmill.torch.load(tmp_path)):
        assert error_of(model(tokens).logits, original(tokens).logits) < 1e-5
        assert model.lm_head.weights is model.model.embed_tokens.weights


def test_applies_the_rope_factors_of_a_file_and_notices_other_tensors(tmp_path):
    extra = {
        "rope_freqs.weight": np.full(16, 4, np.float32),
        "blk.0.odd.weight": np.ones(1, np.float32),
    }
    original = write_qwen(tmp_path / "tiny.gguf", "qwen2", extra)
    with pytest.warns(UserWarning, match="blk.0.odd.weight"):
        model = bitmill.torch.load(tmp_path / "tiny.gguf")
    assert torch.equal(model.model.rotary_emb.inv_freq * 4, original.model.rotary_emb.inv_freq)


def test_keeps_a_quantized_layer_and_names_what_does_not_fit(repository, tmp_path):
    data = repository / "tests/data"
    shutil.copytree(data / "tiny_llama", tmp_path, dirs_exist_ok=True)
    tensors, case = load_file(data / "tiny_llama/model.safetensors"), data / "checkpoints/gptq_4"
    del tensors["model.layers.0.self_attn.k_proj.weight"]
    for name, tensor in load_file(case / "model.safetensors").items():
        tensors[name.replace("layer", "model.layers.0.self_attn.k_proj")] = tensor
    tensors["model.layers.0.self_attn.k_proj.bias"] = torch.zeros(32)
    save_file(tensors, tmp_path / "model.safetensors")
    config = json.loads((tmp_path / "config.json").read_text()) | json.loads(
        (case / "config.json").read_text()
    )

    def load(**changes):
        (tmp_path / "config.json").write_text(json.dumps(config | changes))
        return bitmill.torch.load(tmp_path)

    layer = load().model.layers[0].self_attn.k_proj
    assert (layer.weights.format, layer.weights.nbytes, layer.bias) == ("Q4_0", 32 * 36, None)
    with pytest.raises(ValueError, match=r"is \(96, 64\), but the config makes it \(128, 64\)"):
        load(intermediate_size=128)
    with pytest.raises(ValueError, match=r"model\.layers\.2\."):
        load(num_hidden_layers=3)
    with pytest.raises(FileNotFoundError):
        bitmill.torch.load("models/absent.gguf")


def test_lora_trains_over_quantized_weights(repository):
    torch.manual_seed(0)
    model = bitmill.torch.quantize_(
        bitmill.torch.load(repository / "tests/data/tiny_llama"), "Q4_0"
    )
    assert {layer.weights.format for layer in linear_layers(model)} == {"Q4_0"}
    tuned = peft.get_peft_model(
        model, peft.LoraConfig(r=8, target_modules=["q_proj", "v_proj", "up_proj"])
    )
    optimizer = torch.optim.Adam((p for p in tuned.parameters() if p.requires_grad), 0.01)
    tokens, losses = torch.randint(24, (2, 32)), []
    for _ in range(40):
        optimizer.zero_grad()
        loss = tuned(tokens, labels=tokens).loss
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    assert losses[-1] < losses[0] / 4
    assert tuned.model.model.layers[0].self_attn.q_proj.lora_A["default"].weight.grad.any()


@pytest.mark.skipif("BITMILL_DOWNLOADS" not in os.environ, reason="it downloads a model")
@pytest.mark.filterwarnings("ignore:Q4_K needs K")
def test_smollm2_says_what_it_says_with_the_weights_expanded():
    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    model = bitmill.torch.quantize_(bitmill.torch.load(name), "Q4_K")
    expanded = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    for path, layer in model.named_modules():
        if isinstance(layer, bitmill.torch.Linear):
            expanded.get_submodule(path).weight = torch.nn.Parameter(
                torch.from_numpy(layer.weights.dequantize())
            )
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    question = [{"role": "user", "content": "What is the capital of France?"}]
    prompt = tokenizer.apply_chat_template(
        question, add_generation_prompt=True, return_tensors="pt"
    )
    expected = tokenizer.decode(expanded.generate(**prompt, max_new_tokens=32)[0])
    assert "Paris" in expected
    assert tokenizer.decode(model.generate(**prompt, max_new_tokens=32)[0]) == expected
