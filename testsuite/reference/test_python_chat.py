"""pyanecc chat and serve, against transformers and through the openai client."""

import http.client
import json
import re
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

np = pytest.importorskip("numpy")
torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

pytestmark = pytest.mark.filterwarnings("ignore:deprecated")  # openai, of /v1/completions

TURNS = ["What is the capital of France?", "And of Japan, 日本?", "Which of the two is larger?"]
MOST_TOKENS = 12
CONTEXT = 160
NEAR_TIE = 0.1  # in logits


@pytest.fixture(scope="module")
def smol(pyanecc, checkpoint, tmp_path_factory):
    folder = checkpoint("HuggingFaceTB/SmolLM2-135M-Instruct")
    program = tmp_path_factory.mktemp("chat") / "smol.hwx"
    pyanecc.compile(folder, program, context=CONTEXT, prefill=32)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    reference = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)

    def prompt(messages):
        return tokenizer.apply_chat_template(messages, add_generation_prompt=True)["input_ids"]

    def check_greedy(messages, text):
        """Each token of the text is transformers' own choice there, or ties with it."""
        start, reply = prompt(messages), tokenizer.encode(text)
        reply += [tokenizer.eos_token_id] * (len(reply) < MOST_TOKENS)
        with torch.no_grad():
            logits = reference(torch.tensor([start + reply])).logits[0, len(start) - 1 : -1]
        assert (logits.max(-1).values - logits[range(len(reply)), reply]).max() < NEAR_TIE, text

    yield SimpleNamespace(folder=folder, program=program, prompt=prompt, check_greedy=check_greedy)
    program.unlink()


def test_chat_follows_transformers(pyanecc_command, smol):
    from pyanecc._tokenizer import Tokenizer

    options = ["--tokenizer", smol.folder, "--max-tokens", MOST_TOKENS, "-v"]
    turns = "\n".join([*TURNS, "word " * CONTEXT])
    done = pyanecc_command("chat", smol.program, *options, input=turns, status=1)
    assert "emulator" in done.stderr
    assert "the context is full" in done.stderr
    counts = re.findall(r"(\d+) tokens in the prompt, (\d+) of them cached", done.stderr)

    messages, earlier = [], 0
    for turn, text, (length, cached) in zip(TURNS, done.stdout.splitlines(), counts, strict=True):
        messages.append({"role": "user", "content": turn})
        assert Tokenizer(smol.folder).encode_chat(messages) == smol.prompt(messages)
        assert int(length) == len(smol.prompt(messages))
        assert int(cached) >= earlier
        smol.check_greedy(messages, text)
        messages.append({"role": "assistant", "content": text})
        earlier = int(length)


@pytest.mark.parametrize("place", ["chat_template.jinja", "chat_template.json", "a list"])
def test_template_is_found_and_gives_one_bos(pyanecc, smol, tmp_path, place):
    from pyanecc._tokenizer import Tokenizer
    from tokenizers import Tokenizer as Codec
    from tokenizers.processors import TemplateProcessing

    codec = Codec.from_file(str(smol.folder / "tokenizer.json"))
    codec.post_processor = TemplateProcessing("<|im_start|> $A", None, [("<|im_start|>", 1)])
    codec.save(str(tmp_path / "tokenizer.json"))
    template = "{{ bos_token }}{% generation %}{{ messages[0].content }}{% endgeneration %}"
    settings = {"bos_token": {"content": "<|im_start|>"}, "eos_token": "<|endoftext|>"}
    if place == "a list":
        named = {"tool_use": "no", "default": template}
        settings["chat_template"] = [{"name": n, "template": t} for n, t in named.items()]
    else:
        as_json = json.dumps({"chat_template": template})
        (tmp_path / place).write_text(as_json if place.endswith("json") else template)
    (tmp_path / "tokenizer_config.json").write_text(json.dumps(settings))
    (tmp_path / "generation_config.json").write_text('{"eos_token_id": [5, 6]}')

    tokenizer, expected = Tokenizer(tmp_path), [1, codec.token_to_id("Hello")]
    assert tokenizer.encode_chat([{"role": "user", "content": "Hello"}]) == expected
    assert tokenizer.encode_text("Hello") == tokenizer.encode_text("<|im_start|>Hello") == expected
    assert tokenizer.end_tokens == {0, 5, 6}


def test_template_cannot_leave_its_sandbox(pyanecc, smol, tmp_path):
    from pyanecc._tokenizer import Tokenizer

    shutil.copy(smol.folder / "tokenizer.json", tmp_path)
    (tmp_path / "chat_template.jinja").write_text("{{ raise_exception.__globals__.keys() }}")
    with pytest.raises(pyanecc.Error, match="unsafe"):
        Tokenizer(tmp_path).encode_chat([])


def test_sampler_follows_temperature_and_top_p(pyanecc):
    from pyanecc._generate import Sampler

    logits = 2 * np.log(np.float32([0.1, 0.5, 0.1, 0.3]))
    sampler = Sampler(temperature=2, top_p=0.75, random=np.random.default_rng(0))
    counts = np.bincount([sampler.choose(logits) for _ in range(4000)], minlength=4)
    assert counts[0] == counts[2] == 0
    assert counts[1] / 4000 == pytest.approx(5 / 8, abs=0.03)


def test_text_comes_in_whole_characters_and_without_the_stop(pyanecc, smol):
    from pyanecc._generate import Reply, Writer
    from pyanecc._tokenizer import Tokenizer

    tokenizer = Tokenizer(smol.folder)
    script = iter(tokenizer.encode_text("a 🦉 b, c STOP NOW and more"))
    sampler = SimpleNamespace(choose=lambda _: next(script))
    with pyanecc.Model(smol.program, "emulator") as model:
        reply = Reply([1], sampler, stop=["b, d", "STOP NOW"])
        assert "".join(Writer(model, tokenizer).write(reply)) == "a 🦉 b, c "
    assert reply.finished


@pytest.fixture(scope="module")
def server(pyanecc_command, smol):
    openai = pytest.importorskip("openai")
    arguments = ["serve", smol.program, "--tokenizer", smol.folder, "--port", 0, "--queue", 7]
    with pyanecc_command.start(*arguments, stderr=subprocess.PIPE) as process:
        try:
            assert "emulator" in process.stderr.readline()
            url, port = re.search(r"http://127.0.0.1:(\d+)/v1", process.stderr.readline()).group(
                0, 1
            )
            yield SimpleNamespace(
                client=openai.OpenAI(base_url=url, api_key="none", max_retries=0),
                connect=lambda: http.client.HTTPConnection("127.0.0.1", int(port)),
            )
        finally:
            process.terminate()
        assert process.stderr.read() == ""


def ask(server, question, **how):
    messages = [{"role": "user", "content": question}]
    how = {"max_tokens": MOST_TOKENS, "temperature": 0} | how
    return messages, server.client.chat.completions.create(model="smol", messages=messages, **how)


def test_serves_the_same_text_whole_and_streamed(server, smol):
    assert [model.id for model in server.client.models.list()] == ["smol"]
    messages, whole = ask(server, TURNS[0])
    smol.check_greedy(messages, whole.choices[0].message.content)
    assert whole.choices[0].finish_reason == "stop"
    assert "emulator" in whole.system_fingerprint
    *chunks, last = ask(server, TURNS[0], stream=True, stream_options={"include_usage": True})[1]
    text = "".join(chunk.choices[0].delta.content or "" for chunk in chunks)
    assert text == whole.choices[0].message.content
    assert last.usage.prompt_tokens == len(smol.prompt(messages))

    how = {"model": "smol", "prompt": "The capital of France is", "max_tokens": 1}
    (choice,) = server.client.completions.create(**how).choices
    assert (choice.text, choice.finish_reason) == (" Paris", "length")
    chunks = server.client.completions.create(**how, stream=True)
    assert "".join(chunk.choices[0].text for chunk in chunks) == " Paris"

    def sample(seed):
        return ask(server, TURNS[0], temperature=2, seed=seed, max_tokens=4)[1].choices[0].message

    assert sample(1) == sample(1) != sample(2)


def test_eight_clients_get_their_own_answers(server, smol):
    countries = ["Spain", "Italy", "Peru", "Egypt", "Kenya", "Chile", "Norway"]

    def client(country):
        if not country:
            with ask(server, "Tell a long story.", stream=True, max_tokens=None)[1] as stream:
                return next(stream), next(stream)
        return ask(server, f"What is the capital of {country}?")

    with ThreadPoolExecutor(8) as pool:
        _, *answers = pool.map(client, [None, *countries])
    for country, (messages, answer) in zip(countries, answers, strict=True):
        assert country in answer.choices[0].message.content
        smol.check_greedy(messages, answer.choices[0].message.content)


@pytest.mark.parametrize("stream", [False, True])
def test_stops_for_a_client_that_leaves_and_bounds_its_queue(server, stream):
    """The model repeats a pattern, so the cache shows how far a reply got."""
    openai = pytest.importorskip("openai")
    pattern = list(range(500 + 10 * stream, 505 + 10 * stream))

    def complete(repeats, max_tokens, retries=0):
        client = server.client.with_options(max_retries=retries)
        usage = client.completions.create(
            model="smol", prompt=pattern * repeats, max_tokens=max_tokens
        ).usage
        return usage.prompt_tokens_details.cached_tokens

    complete(4, 10)
    assert complete(6, 1) == 29
    connections = [server.connect() for _ in range(8)]
    body = {"prompt": pattern * 6, "max_tokens": CONTEXT, "stream": stream}
    for connection in connections:
        connection.request("POST", "/v1/completions", json.dumps(body))
    server.client.models.list()
    with pytest.raises(openai.RateLimitError):
        complete(6, 1)
    for connection in reversed(connections):
        connection.close()
    assert complete(CONTEXT // 5, 1, retries=6) < CONTEXT - 10


@pytest.mark.parametrize(
    ("body", "status", "param"),
    [
        ("{", 400, None),
        ("[" * 100_000, 400, None),
        (" " * (2**20 + 1), 413, None),
        ('{"messages": []}', 400, "messages"),
        ('{"messages": [{"role": "user", "content": [{"type": "image_url"}]}]}', 400, "messages"),
        ('{"messages": [{"role": "user", "content": "\\ud800"}]}', 400, "messages"),
        (
            json.dumps({"messages": [{"role": "user", "content": "word " * CONTEXT}]}),
            400,
            "messages",
        ),
        ('{"temperature": NaN}', 400, "temperature"),
        ('{"n": 2}', 400, "n"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_bad_requests_get_the_apis_errors(server, body, status, param):
    connection = server.connect()
    connection.request("POST", "/v1/chat/completions", body)
    response = connection.getresponse()
    error = json.load(response)["error"]
    assert (response.status, error["type"], error["param"]) == (
        status,
        "invalid_request_error",
        param,
    )
    connection.close()
