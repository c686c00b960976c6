"""Text to tokens and back, by the tokenizers library and the model's own chat template."""

from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any, NoReturn

from gguf.constants import TokenType
from gguf.gguf_reader import GGUFReader
from jinja2.sandbox import ImmutableSandboxedEnvironment
from tokenizers import Regex, Tokenizer, decoders, models, pre_tokenizers

LLAMA_3_WORDS = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*"
    r"|\s*[\r\n]+|\s+(?!\S)|\s+"
)

# GGUF only names the way in which text is cut into words.
WORD_SPLITTERS = {
    "gpt-2": [pre_tokenizers.ByteLevel(add_prefix_space=False)],
    "smollm": [
        pre_tokenizers.Digits(individual_digits=True),
        pre_tokenizers.ByteLevel(add_prefix_space=False),
    ],
    "llama-bpe": [
        pre_tokenizers.Split(Regex(LLAMA_3_WORDS), "isolated"),
        pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False),
    ],
}


def refuse(message: str) -> NoReturn:
    raise SystemExit(f"chat: {message}")


@dataclass(frozen=True)
class Vocabulary:
    tokenizer: Tokenizer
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


def from_gguf(path: Path, tokenizer_file: Path | None) -> Vocabulary:
    fields = GGUFReader(path).fields

    def get(key: str) -> Any:  # noqa: ANN401
        field = fields.get(f"tokenizer.{key}")
        return field.contents() if field else None

    tokens = get("ggml.tokens") or refuse(f"{path} has no vocabulary")
    if tokenizer_file:
        tokenizer = Tokenizer.from_file(str(tokenizer_file))
    elif get("ggml.model") == "gpt2" and (splitter := get("ggml.pre")) in WORD_SPLITTERS:
        ids = {token: index for index, token in enumerate(tokens)}
        merges = [tuple(merge.split(" ")) for merge in get("ggml.merges")]
        tokenizer = Tokenizer(models.BPE(ids, merges, ignore_merges=splitter == "llama-bpe"))
        tokenizer.pre_tokenizer = pre_tokenizers.Sequence(WORD_SPLITTERS[splitter])
        tokenizer.decoder = decoders.ByteLevel()
        kinds = zip(tokens, get("ggml.token_type"), strict=True)
        tokenizer.add_special_tokens([token for token, kind in kinds if kind == TokenType.CONTROL])
    else:
        kind = f"{get('ggml.model')}, {get('ggml.pre')}"
        refuse(f"this kind of tokenizer ({kind}) needs --tokenizer with the model's tokenizer.json")

    first, last, turn = (get(f"ggml.{name}_token_id") for name in ("bos", "eos", "eot"))
    return Vocabulary(
        tokenizer,
        get("chat_template"),
        first="" if first is None else tokens[first],
        last="" if last is None else tokens[last],
        stops=[token for token in (last, turn) if token is not None],
    )
