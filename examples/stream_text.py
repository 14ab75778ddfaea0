#!/usr/bin/env python3
"""Stream a decoder's greedy continuation of a prompt.

    pip install tokenizers
    anecc SmolLM2-135M-Instruct/ -o model.hwx
    python3 stream_text.py model.hwx SmolLM2-135M-Instruct/ "The capital of France is"

anerun prints each token as soon as it is chosen; this turns them into text.
"""

import argparse
import signal
import subprocess
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO

from tokenizers import Tokenizer


def read_tokens(stream: IO[str]) -> Iterator[int]:
    """Yield the numbers of a comma-separated list as they arrive."""
    digits = ""
    while character := stream.read(1):
        if character.isdigit():
            digits += character
        elif digits:
            yield int(digits)
            digits = ""


def text_pieces(tokenizer: Tokenizer, prompt: list[int], tokens: Iterable[int]) -> Iterator[str]:
    """Yield the text that each token adds.

    A token's text depends on those before it, and one character can take several tokens, so
    the whole is decoded each time and an unfinished character is held back.
    """
    ids = list(prompt)
    text: str = tokenizer.decode(ids)
    shown = len(text)
    for token in tokens:
        ids.append(token)
        text = tokenizer.decode(ids)
        if not text.endswith("\N{REPLACEMENT CHARACTER}"):
            yield text[shown:]
            shown = len(text)
    if text[shown:]:
        yield text[shown:]


def main() -> int:
    parser = argparse.ArgumentParser(description="Stream text from a compiled decoder.")
    parser.add_argument("model", help="a decoder compiled by anecc")
    parser.add_argument("tokenizer", type=Path, help="tokenizer.json, or the checkpoint's folder")
    parser.add_argument("prompt")
    parser.add_argument("-n", "--generate", type=int, default=64, help="the most tokens to add")
    parser.add_argument("--anerun", default="anerun", help="the program, if it is not on PATH")
    args = parser.parse_args()

    path = args.tokenizer / "tokenizer.json" if args.tokenizer.is_dir() else args.tokenizer
    if not path.is_file():
        parser.error(f"there is no tokenizer at {path}")
    tokenizer = Tokenizer.from_file(str(path))
    prompt: list[int] = tokenizer.encode(args.prompt).ids
    if not prompt:
        parser.error("the prompt is empty")

    command = [args.anerun, args.model, "--tokens", ",".join(map(str, prompt))]
    command += ["--generate", str(args.generate)]
    try:
        process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
    except OSError as error:
        parser.error(f"cannot start {args.anerun}: {error.strerror}")
    with process:
        assert process.stdout is not None
        start = args.prompt  # shown with the first token, after anerun's own messages
        for piece in text_pieces(tokenizer, prompt, read_tokens(process.stdout)):
            print(start + piece, end="", flush=True)
            start = ""
    if not start:
        print()
    return 1 if process.returncode else 0


if __name__ == "__main__":
    for ending in (signal.SIGINT, signal.SIGPIPE):  # end as other commands do, with no traceback
        signal.signal(ending, signal.SIG_DFL)
    sys.exit(main())
