"""Talk with a Llama-style model. Without --prompt, each line that you type is a message."""

import argparse
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from vocabulary import Vocabulary, from_folder, from_gguf


def typed_lines() -> Iterator[str]:
    try:
        while True:
            if line := input("> " if sys.stdin.isatty() else "").strip():
                yield line
    except EOFError:
        return


def print_answer(engine: IO[str], vocabulary: Vocabulary) -> str:
    stream = vocabulary.tokenizer.decode_stream(skip_special_tokens=True)
    answer = ""
    while token := engine.readline().strip():
        piece = stream.step(int(token)) or ""
        print(piece, end="", flush=True)
        answer += piece
    speed = engine.readline()
    if not speed:
        raise SystemExit(1)  # the engine has said why
    print(flush=True)
    print(speed, file=sys.stderr)
    return answer


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev chat", description=__doc__)
    parser.add_argument(
        "model", type=Path, nargs="?", help="a GGUF file or a Hugging Face folder; default: SmolLM2"
    )
    parser.add_argument("--prompt", help="answer this one message")
    parser.add_argument("--tokens", type=int, default=256, help="of an answer; default: 256")
    parser.add_argument("--threads", type=int, default=0, help="default: one for each core")
    parser.add_argument("--tokenizer", type=Path, help="a tokenizer.json, in place of the model's")
    parser.add_argument("--engine", type=Path, required=True, help=argparse.SUPPRESS)
    options = parser.parse_args()

    repository = Path(__file__).resolve().parents[2]
    model = options.model or repository / "models" / "chat-Q8_0.gguf"
    if not options.model and not model.exists():
        subprocess.run([sys.executable, repository / "tools" / "make_llama.py", "chat"], check=True)

    command = [options.engine, model, str(options.threads), str(options.tokens)]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as engine:
        assert engine.stdin and engine.stdout
        if not engine.stdout.readline():
            raise SystemExit(1)
        vocabulary = (from_folder if model.is_dir() else from_gguf)(model, options.tokenizer)
        print(*vocabulary.stops, file=engine.stdin)
        messages: list[dict[str, str]] = []
        for line in [options.prompt] if options.prompt else typed_lines():
            messages.append({"role": "user", "content": line})
            print(*vocabulary.encode(messages), file=engine.stdin, flush=True)
            answer = print_answer(engine.stdout, vocabulary)
            messages.append({"role": "assistant", "content": answer})


if __name__ == "__main__":
    try:
        main()
    except KeyboardInterrupt:
        print()
