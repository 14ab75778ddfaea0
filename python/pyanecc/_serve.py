"""pyanecc serve: the OpenAI routes. One thread owns the model, and takes requests in turn."""

import argparse
import asyncio
import json
import socket
import threading
import time
import uuid
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import uvicorn
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response, StreamingResponse
from starlette.routing import Route

from pyanecc import __version__
from pyanecc._errors import Error
from pyanecc._generate import Reply, Writer
from pyanecc._requests import Refusal, member, parse, read_reply
from pyanecc._terminal import note

MOST_BODY_BYTES = 1 << 20


def json_response(body: object, status: int = 200) -> Response:
    return Response(json.dumps(body), status, media_type="application/json")


def error_response(_: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        error = Refusal(error.detail, status=error.status_code)
    refusal = error if isinstance(error, Refusal) else Refusal(str(error), status=500)
    return json_response(refusal.body, refusal.status)


async def read_body(request: Request) -> bytes:
    body = bytearray()
    async for part in request.stream():
        body += part
        if len(body) > MOST_BODY_BYTES:
            raise Refusal(f"the body is larger than {MOST_BODY_BYTES} bytes", status=413)
    return bytes(body)


class Job:
    """One reply on its way from the model's thread to a client."""

    def __init__(self, request: Request, reply: Reply) -> None:
        self.reply = reply
        self._loop = asyncio.get_running_loop()
        self._pieces: asyncio.Queue[str | Exception | None] = asyncio.Queue()
        self._client_left = threading.Event()
        # With the body read, all that can still arrive is the end of the connection.
        self._watch = asyncio.ensure_future(request.receive())
        self._watch.add_done_callback(lambda _: self._client_left.set())

    def work(self, writer: Writer) -> None:
        """Runs on the model's thread."""

        def send(item: str | Exception | None) -> None:
            self._loop.call_soon_threadsafe(self._pieces.put_nowait, item)

        pieces = writer.write(self.reply)
        try:
            while not self._client_left.is_set() and (piece := next(pieces, None)) is not None:
                if piece:
                    send(piece)
            send(None)
        except Exception as error:
            send(error)

    async def pieces(self) -> AsyncIterator[str]:
        while (piece := await self._pieces.get()) is not None:
            if isinstance(piece, Exception):
                raise piece
            yield piece


class Answer:
    """A job's text in the API's forms."""

    def __init__(self, job: Job, model: dict[str, Any], is_chat: bool) -> None:
        self.job, self.is_chat = job, is_chat
        self.head = {
            "id": f"{'chatcmpl' if is_chat else 'cmpl'}-{uuid.uuid4().hex}",
            "object": "chat.completion" if is_chat else "text_completion",
            "created": int(time.time()),
            "model": model["id"],
            "system_fingerprint": f"anecc-{__version__}-{Path(model['device']).name}",
        }

    async def whole(self) -> Response:
        text = "".join([piece async for piece in self.job.pieces()])
        message = {"message": {"role": "assistant", "content": text}}
        choice = self._choice(message if self.is_chat else {"text": text}, last=True)
        return json_response(self.head | choice | self._usage())

    async def events(self, with_usage: bool) -> AsyncIterator[str]:
        head = self.head | ({"object": "chat.completion.chunk"} if self.is_chat else {})

        def event(body: dict[str, Any]) -> str:
            return f"data: {json.dumps(body)}\n\n"

        def chunk(delta: dict[str, str], last: bool = False) -> str:
            content = {"delta": delta} if self.is_chat else {"text": delta.get("content", "")}
            return event(head | self._choice(content, last))

        if self.is_chat:
            yield chunk({"role": "assistant", "content": ""})
        try:
            async for piece in self.job.pieces():
                yield chunk({"content": piece})
        except Error as error:
            yield event(Refusal(str(error), status=500).body)
            return
        yield chunk({}, last=True)
        if with_usage:
            yield event(head | {"choices": []} | self._usage())
        yield "data: [DONE]\n\n"

    def _choice(self, content: dict[str, Any], last: bool) -> dict[str, Any]:
        reason = ("stop" if self.job.reply.finished else "length") if last else None
        return {"choices": [{"index": 0, **content, "logprobs": None, "finish_reason": reason}]}

    def _usage(self) -> dict[str, Any]:
        reply = self.job.reply
        usage = {
            "prompt_tokens": len(reply.prompt),
            "completion_tokens": reply.tokens,
            "total_tokens": len(reply.prompt) + reply.tokens,
            "prompt_tokens_details": {"cached_tokens": reply.reused_tokens},
        }
        return {"usage": usage}


def application(writer: Writer, thread: ThreadPoolExecutor, most_waiting: int) -> Starlette:
    model = {
        "id": Path(writer.model.path).stem,
        "object": "model",
        "created": int(time.time()),
        "owned_by": "anecc",
        "device": writer.model.device,
        "context_length": writer.model.context,
    }
    running: set[asyncio.Future[None]] = set()

    async def models(_: Request) -> Response:
        return json_response({"object": "list", "data": [model]})

    async def one_model(request: Request) -> Response:
        if request.path_params["name"] != model["id"]:
            raise Refusal(f"the only model is '{model['id']}'", "model", 404, "model_not_found")
        return json_response(model)

    async def complete(request: Request, is_chat: bool) -> Response:
        body = parse(await read_body(request))
        streams = member(body, "stream", bool, "true or false")
        stream_options = member(body, "stream_options", dict, "an object") or {}
        reply = await run_in_threadpool(read_reply, writer, body, is_chat)
        if len(running) > most_waiting:
            raise Refusal("too many requests are waiting", status=429, code="rate_limit_exceeded")
        job = Job(request, reply)
        work = asyncio.wrap_future(thread.submit(job.work, writer))
        running.add(work)
        work.add_done_callback(running.remove)
        answer = Answer(job, model, is_chat)
        if not streams:
            return await answer.whole()
        events = answer.events(bool(stream_options.get("include_usage")))
        return StreamingResponse(events, media_type="text/event-stream")

    routes = [
        Route("/v1/models", models),
        Route("/v1/models/{name:path}", one_model),
        Route("/v1/chat/completions", partial(complete, is_chat=True), methods=["POST"]),
        Route("/v1/completions", partial(complete, is_chat=False), methods=["POST"]),
    ]
    failures = (Refusal, Error, HTTPException, ClientDisconnect, Exception)
    return Starlette(routes=routes, exception_handlers=dict.fromkeys(failures, error_response))


def serve(writer: Writer, options: argparse.Namespace) -> int:
    is_v6 = ":" in options.host
    family = socket.AF_INET6 if is_v6 else socket.AF_INET
    with (
        socket.create_server((options.host, options.port), family=family) as listener,
        ThreadPoolExecutor(1) as thread,
    ):
        host, port = listener.getsockname()[:2]
        note(f"serving http://{f'[{host}]' if is_v6 else host}:{port}/v1, with no password")
        app = application(writer, thread, options.queue)
        config = uvicorn.Config(app, log_level="warning", timeout_graceful_shutdown=1)
        uvicorn.Server(config).run([listener])
    return 0
