"""Text from a model or a file must not drive the terminal."""

import re
import sys

# Control characters but tab and newline, and those that set the direction of text.
ACTIVE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def plain(text: str) -> str:
    return ACTIVE.sub(lambda found: ascii(found.group())[1:-1], text)


def note(message: object) -> None:
    print(f"pyanecc: {plain(str(message))}", file=sys.stderr, flush=True)
