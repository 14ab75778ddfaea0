"""pyanecc chat: a conversation on the terminal, or one turn for each line of a pipe."""

import argparse
import contextlib
import sys
from collections.abc import Iterator

from pyanecc._generate import ContextFull, Reply, Writer
from pyanecc._terminal import note, plain
from pyanecc._tokenizer import Message


def turns() -> Iterator[str]:
    if not sys.stdin.isatty():
        yield from (line.rstrip("\r\n") for line in sys.stdin)
        return
    import readline  # noqa: F401 (input() then edits lines)

    note("/reset starts afresh, Ctrl-C stops a reply, Ctrl-D ends")
    with contextlib.suppress(EOFError):
        while True:
            yield input("> ")
    print()


def answer(writer: Writer, reply: Reply) -> str:
    pieces = []
    try:
        for piece in writer.write(reply):
            pieces.append(piece)
            print(plain(piece), end="", flush=True)
    except KeyboardInterrupt:
        if not sys.stdin.isatty():
            raise
    print(flush=True)
    return "".join(pieces)


def chat(writer: Writer, options: argparse.Namespace) -> int:
    writer.tokenizer.template()  # refuse before the user has typed
    sampler = writer.sampler(options.temperature, options.top_p, options.seed)
    opening: list[Message] = []
    if options.system is not None:
        opening = [{"role": "system", "content": options.system}]
    history = opening
    for line in filter(str.strip, turns()):
        if line.strip() == "/reset":
            history = opening
            continue
        messages = [*history, {"role": "user", "content": line}]
        reply = Reply(writer.tokenizer.encode_chat(messages), sampler, options.max_tokens)
        try:
            history = [*messages, {"role": "assistant", "content": answer(writer, reply)}]
        except ContextFull as error:
            if not sys.stdin.isatty():
                raise
            note(f"{error}; /reset starts afresh")
            continue
        if options.verbose:
            note(
                f"{len(reply.prompt)} tokens in the prompt, {reply.reused_tokens} of them cached; "
                f"{reply.tokens} in the reply"
            )
        if not reply.finished and len(reply.prompt) + reply.tokens > writer.model.context:
            note(
                f"the context of {writer.model.context} tokens is full, so the reply was cut short"
            )
    return 0
