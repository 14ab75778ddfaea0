"""The body of an OpenAI request to a Reply, or to the API's own form of error."""

import json
from typing import Any

from pyanecc._errors import Error
from pyanecc._generate import ContextFull, Reply, Writer
from pyanecc._tokenizer import Message

MOST_STOPS = 16

# Members that would change the answer in a way that is not built, and their harmless values.
UNSUPPORTED: dict[str, list[Any]] = {
    "n": [1],
    "best_of": [1],
    "echo": [False],
    "suffix": [""],
    "logprobs": [False],
    "logit_bias": [{}],
    "frequency_penalty": [0],
    "presence_penalty": [0],
    "response_format": [{"type": "text"}],
    "tools": [[]],
    "functions": [[]],
}


class Refusal(Exception):
    def __init__(
        self, message: str, param: str | None = None, status: int = 400, code: str | None = None
    ) -> None:
        super().__init__(message)
        self.status = status
        kind = "server_error" if status >= 500 else "invalid_request_error"
        self.body = {"error": {"message": message, "type": kind, "param": param, "code": code}}


def parse(raw: bytes) -> dict[str, Any]:
    try:
        body = json.loads(raw)
    except (ValueError, RecursionError) as error:
        raise Refusal(f"the body is not JSON: {error}") from error
    if not isinstance(body, dict):
        raise Refusal("the body must be a JSON object")
    return body


def member(body: dict[str, Any], name: str, kind: type, words: str) -> Any:
    value = body.get(name)
    if value is not None and type(value) is not kind:
        raise Refusal(f"'{name}' must be {words}", name)
    return value


def fraction(body: dict[str, Any], name: str, most: float) -> float | None:
    value = body.get(name)
    if value is not None and not (type(value) in (int, float) and 0 <= value <= most):
        raise Refusal(f"'{name}' must be a number from 0 to {most}", name)
    return value


def read_message(message: Any) -> Message:
    match message:
        case {"role": "developer"}:
            return read_message(message | {"role": "system"})
        case {"role": "system" | "user" | "assistant" as role, "content": str(content)}:
            return {"role": role, "content": content}
        case {"content": list(parts)} if all(
            isinstance(part, dict) and isinstance(part.get("text"), str) for part in parts
        ):
            return read_message(message | {"content": "".join(part["text"] for part in parts)})
    raise Refusal("each message needs text, and the role system, user or assistant", "messages")


def read_prompt(writer: Writer, body: dict[str, Any], is_chat: bool) -> list[int]:
    if is_chat:
        messages = member(body, "messages", list, "a list")
        if not messages:
            raise Refusal("'messages' must hold at least one message", "messages")
        return writer.tokenizer.encode_chat([read_message(message) for message in messages])
    match body.get("prompt"):
        case str(text) | [str(text)]:
            return writer.tokenizer.encode_text(text)
        case [list(tokens)] | list(tokens) if all(type(token) is int for token in tokens):
            return tokens
    raise Refusal("'prompt' must be one string, or one list of tokens", "prompt")


def read_stops(body: dict[str, Any]) -> list[str]:
    match body.get("stop"):
        case None:
            return []
        case str(stop):
            return [stop] if stop else []
        case list(stops) if len(stops) <= MOST_STOPS and all(isinstance(s, str) for s in stops):
            return [stop for stop in stops if stop]
    raise Refusal(f"'stop' must be a string, or a list of at most {MOST_STOPS}", "stop")


def read_max_tokens(body: dict[str, Any], is_chat: bool) -> int | None:
    for name in ("max_completion_tokens", "max_tokens"):
        if (count := member(body, name, int, "an integer")) is not None:
            if count < 1:
                raise Refusal(f"'{name}' must be at least 1", name)
            return int(count)
    return None if is_chat else 16  # the API's own default


def read_reply(writer: Writer, body: dict[str, Any], is_chat: bool) -> Reply:
    for name, harmless in UNSUPPORTED.items():
        if body.get(name) is not None and body[name] not in harmless:
            raise Refusal(f"this value of '{name}' is not supported", name)
    seed = member(body, "seed", int, "an integer")
    sampler = writer.sampler(fraction(body, "temperature", 2), fraction(body, "top_p", 1), seed)
    try:
        prompt = read_prompt(writer, body, is_chat)
        writer.check(prompt)
    except Error as error:
        code = "context_length_exceeded" if isinstance(error, ContextFull) else None
        raise Refusal(str(error), "messages" if is_chat else "prompt", code=code) from error
    return Reply(prompt, sampler, read_max_tokens(body, is_chat), read_stops(body), not is_chat)
