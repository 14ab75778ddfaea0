"""The pyanecc command. Each of its parts is imported only when it runs, as it needs an extra."""

import argparse
import io
import math
import sys
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

from pyanecc import EmulatorWarning, Error, Model, __version__
from pyanecc._errors import need
from pyanecc._model import ON_EMULATOR
from pyanecc._terminal import note, plain


def within(kind: Callable[[str], float], least: float, most: float) -> Callable[[str], float]:
    def number(word: str) -> float:
        if not least <= kind(word) <= most:
            raise argparse.ArgumentTypeError(f"{word} is not from {least} to {most}")
        return kind(word)

    return number


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("pyanecc", description="Check and use models of anecc's.")
    parser.add_argument("--version", action="version", version=f"pyanecc {__version__}")
    commands = parser.add_subparsers(dest="command", required=True)

    compare = commands.add_parser("compare", help="set an ONNX model beside onnxruntime, by layer")
    add = compare.add_argument
    add("model", type=Path, metavar="MODEL.onnx")
    repeated: dict[str, Any] = {"action": "append", "default": []}
    add("--input", metavar="[NAME=]FILE.npy", help="default: seeded random values", **repeated)
    add("-D", "--define", metavar="AXIS=N", help="fix an open axis", **repeated)
    add("--shape", metavar="INPUT=1,3,224,224", help="fix an input's shape", **repeated)
    for name in ("target", "activations", "norms"):
        add(f"--{name}", help="as for anecc")
    add("--quantize", help="also show what this format of weights costs")
    add(
        "--tolerance",
        type=within(float, 0, math.inf),
        default=2,
        metavar="PERCENT",
        help="of a layer's largest value (default 2)",
    )

    chat = commands.add_parser("chat", help="talk with a compiled decoder")
    add = chat.add_argument
    add("--system", metavar="TEXT", help="the system message")
    add("--temperature", type=within(float, 0, 100), help="0 is greedy; default: the checkpoint's")
    add("--top-p", type=within(float, 0, 1), help="default: the checkpoint's")
    add("--seed", type=int)
    add("--max-tokens", type=within(int, 1, math.inf), metavar="N", help="in one reply")
    add("-v", "--verbose", action="store_true", help="count each turn's tokens")

    serve = commands.add_parser("serve", help="answer OpenAI's routes with a compiled decoder")
    add = serve.add_argument
    add("--host", default="127.0.0.1", help="the address to listen on (default 127.0.0.1)")
    add("--port", type=within(int, 0, 65535), default=8080, help="default 8080; 0 for any")
    add("--queue", type=within(int, 0, math.inf), default=16, help="requests that may wait (16)")

    for command in (chat, serve):
        command.add_argument("model", type=Path, metavar="MODEL.hwx")
        command.add_argument(
            "--tokenizer", type=Path, required=True, metavar="FOLDER", help="the checkpoint's"
        )
    for command in (compare, chat, serve):
        command.add_argument("--device", default="auto", help="as for anerun")
    return parser


def run(options: argparse.Namespace) -> int:
    extra = "onnx" if options.command == "compare" else options.command
    command = getattr(need(f"pyanecc._{options.command}", extra), options.command)
    if options.command == "compare":
        return int(command(options))

    from pyanecc._generate import Writer
    from pyanecc._tokenizer import Tokenizer

    tokenizer = Tokenizer(options.tokenizer)
    with Model(options.model, options.device) as model:
        note(ON_EMULATOR if model.device == "emulator" else f"running on {model.device}")
        return int(command(Writer(model, tokenizer), options))


def main() -> int:
    options = make_parser().parse_args()
    warnings.simplefilter("ignore", EmulatorWarning)  # each command says so itself
    warnings.showwarning = lambda message, *_, **__: note(message)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    try:
        return run(options)
    except (Error, OSError, UnicodeError) as error:
        message = plain(str(error))  # the compiler's own begin with a place and "error:"
        print(message if "error: " in message else f"pyanecc: error: {message}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130


if __name__ == "__main__":
    sys.exit(main())
