"""Finding and running llama.cpp's programs. Imported by the scripts beside it."""

import argparse
import shutil
import subprocess
from collections.abc import Mapping
from pathlib import Path


def add_folder_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--llama-bin", type=Path, help="llama.cpp's programs, if not in PATH")


def find_program(name: str, folder: Path | None) -> str:
    program = shutil.which(name, path=folder)
    if program is None:
        raise SystemExit(
            f"error: {name} is not in {folder or 'PATH'}.\n"
            "Install llama.cpp, from conda-forge for one, and pass --llama-bin DIR/bin."
        )
    return program


def run(*command: str | int | Path, environment: Mapping[str, str] | None = None) -> str:
    """Run a program and return its long log, which is shown only if it fails."""
    result = subprocess.run(
        [str(word) for word in command],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        errors="replace",
        env=environment,
        check=False,
    )
    if result.returncode != 0:
        raise SystemExit(f"{result.stdout}\nerror: {command[0]} exited with {result.returncode}")
    return result.stdout
