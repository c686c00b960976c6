"""Text to tokens and back, by the tokenizers library and the model's own chat template."""

import json
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any, NoReturn

from gguf.constants import TokenType
from gguf.gguf_reader import GGUFReader
from jinja2.sandbox import ImmutableSandboxedEnvironment
from tokenizers import CompiledTokenizer, Tokenizer

LLAMA_3_WORDS = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*"
    r"|\s*[\r\n]+|\s+(?!\S)|\s+"
)

GPT_2_WORDS = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"

# GGUF only names the patterns that cut a text into words.
WORDS = {"gpt-2": [GPT_2_WORDS], "smollm": [r"\p{N}", GPT_2_WORDS], "llama-bpe": [LLAMA_3_WORDS]}


def refuse(message: str) -> NoReturn:
    raise SystemExit(f"chat: {message}")


@dataclass(frozen=True)
class Vocabulary:
    tokenizer: CompiledTokenizer
    template: str | None
    first: str  # the tokens that begin and end a text
    last: str
    stops: list[int]

    def encode(self, messages: list[dict[str, str]]) -> list[int]:
        """A model without a template continues the last message."""
        text = self.first + messages[-1]["content"]
        if self.template:
            jinja = ImmutableSandboxedEnvironment(trim_blocks=True, lstrip_blocks=True)
            text = jinja.from_string(self.template).render(
                messages=messages,
                add_generation_prompt=True,
                bos_token=self.first,
                eos_token=self.last,
                raise_exception=refuse,
                strftime_now=datetime.now().strftime,
            )
        return list(self.tokenizer.encode(text, add_special_tokens=False).ids)


def byte_pair_tokenizer(tokens: list[str], merges: list[str], words: str) -> Tokenizer:
    """Built from the description that a tokenizer.json would hold."""
    as_bytes = {
        "type": "ByteLevel",
        "add_prefix_space": False,
        "trim_offsets": False,
        "use_regex": False,
    }
    splits = [
        {"type": "Split", "pattern": {"Regex": pattern}, "behavior": "Isolated", "invert": False}
        for pattern in WORDS[words]
    ]
    ids = {token: index for index, token in enumerate(tokens)}
    description = {
        "version": "1.0",
        "model": {
            "type": "BPE",
            "vocab": ids,
            "merges": merges,
            "ignore_merges": words == "llama-bpe",
        },
        "pre_tokenizer": {"type": "Sequence", "pretokenizers": [*splits, as_bytes]},
        "decoder": as_bytes,
    }
    return Tokenizer.from_str(json.dumps(description))


def from_gguf(path: Path, tokenizer_file: Path | None) -> Vocabulary:
    fields = GGUFReader(path).fields

    def get(key: str) -> Any:  # noqa: ANN401
        field = fields.get(f"tokenizer.{key}")
        return field.contents() if field else None

    tokens = get("ggml.tokens") or refuse(f"{path} has no vocabulary")
    if tokenizer_file:
        tokenizer = Tokenizer.from_file(str(tokenizer_file))
    elif get("ggml.model") == "gpt2" and get("ggml.pre") in WORDS:
        tokenizer = byte_pair_tokenizer(tokens, get("ggml.merges"), get("ggml.pre"))
        kinds = zip(tokens, get("ggml.token_type"), strict=True)
        tokenizer.add_special_tokens([token for token, kind in kinds if kind == TokenType.CONTROL])
    else:
        kind = f"{get('ggml.model')}, {get('ggml.pre')}"
        refuse(f"this kind of tokenizer ({kind}) needs --tokenizer with the model's tokenizer.json")

    first, last, turn = (get(f"ggml.{name}_token_id") for name in ("bos", "eos", "eot"))
    return Vocabulary(
        tokenizer.compile(),
        get("chat_template"),
        first="" if first is None else tokens[first],
        last="" if last is None else tokens[last],
        stops=[token for token in (last, turn) if token is not None],
    )


def from_folder(folder: Path, tokenizer_file: Path | None) -> Vocabulary:
    def text(name: str) -> str | None:
        return (folder / name).read_text("utf-8-sig") if (folder / name).exists() else None

    tokenizer_file = tokenizer_file or folder / "tokenizer.json"
    if not tokenizer_file.exists():
        refuse(f"there is no {tokenizer_file}; name the model's with --tokenizer")
    settings = json.loads(text("tokenizer_config.json") or "{}")
    generation = json.loads(text("generation_config.json") or text("config.json") or "{}")
    first, last = (settings.get(f"{name}_token") or "" for name in ("bos", "eos"))
    stops = generation.get("eos_token_id")
    return Vocabulary(
        Tokenizer.from_file(str(tokenizer_file)).compile(),
        text("chat_template.jinja") or settings.get("chat_template"),
        first=first["content"] if isinstance(first, dict) else first,
        last=last["content"] if isinstance(last, dict) else last,
        stops=[stops] if isinstance(stops, int) else stops or [],
    )
