"""A checkpoint's text side: its tokenizer, chat template, end tokens and way of sampling."""

import json
from datetime import datetime
from pathlib import Path
from typing import Any, NoReturn

import jinja2
import jinja2.ext
import jinja2.sandbox
import tokenizers

from pyanecc._errors import Error

Message = dict[str, str]


class GenerationTag(jinja2.ext.Extension):
    """{% generation %} marks the assistant's words for training, and changes no text."""

    tags = {"generation"}  # noqa: RUF012

    def parse(self, parser: jinja2.parser.Parser) -> list[jinja2.nodes.Node]:
        next(parser.stream)
        return parser.parse_statements(("name:endgeneration",), drop_needle=True)


def template_environment() -> jinja2.Environment:
    """What templates are written against. They come from strangers, so it is a sandbox."""

    def refuse(message: str) -> NoReturn:
        raise jinja2.TemplateError(message)

    environment = jinja2.sandbox.ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=[GenerationTag, jinja2.ext.loopcontrols]
    )
    environment.filters["tojson"] = lambda x, **how: json.dumps(x, **{"ensure_ascii": False} | how)
    environment.globals["raise_exception"] = refuse
    environment.globals["strftime_now"] = lambda form: datetime.now().strftime(form)
    return environment


def read_settings(path: Path) -> dict[str, Any]:
    try:
        settings = json.loads(path.read_bytes()) if path.exists() else {}
    except ValueError as error:
        raise Error(f"{path}: {error}") from error
    if not isinstance(settings, dict):
        raise Error(f"{path}: expected a JSON object")
    return settings


def find_template(folder: Path) -> str | None:
    """transformers has kept it in each of these places; the newest wins."""
    if (path := folder / "chat_template.jinja").exists():
        return path.read_text(encoding="utf-8-sig")
    for name in ("tokenizer_config.json", "chat_template.json", "processor_config.json"):
        template = read_settings(folder / name).get("chat_template")
        if isinstance(template, list):
            template = {entry["name"]: entry["template"] for entry in template}
        if template:
            return template.get("default") if isinstance(template, dict) else str(template)
    return None


class Tokenizer:
    def __init__(self, path: Path) -> None:
        """`path` is the checkpoint's folder, or its tokenizer.json."""
        file = path / "tokenizer.json" if path.is_dir() else path
        self.folder = file.parent
        try:
            self.codec = tokenizers.Tokenizer.from_str(file.read_text(encoding="utf-8-sig"))
        except Exception as error:  # tokenizers raises no finer type
            raise Error(f"cannot read the tokenizer {file}: {error}") from error
        self.codec.no_truncation()
        self.codec.no_padding()

        settings = read_settings(self.folder / "special_tokens_map.json")
        settings |= read_settings(self.folder / "tokenizer_config.json")
        self.special = {
            name: token["content"] if isinstance(token, dict) else token
            for name, token in settings.items()
            if name.endswith("_token") and isinstance(token, str | dict)
        }
        self.generation = read_settings(self.folder / "generation_config.json")
        listed = self.generation.get("eos_token_id")
        ends = [self._special_id("eos_token"), *(listed if isinstance(listed, list) else [listed])]
        self.end_tokens = {token for token in ends if token is not None}

        source = find_template(self.folder)
        try:
            self._template = source and template_environment().from_string(source)
        except jinja2.TemplateSyntaxError as error:
            raise Error(f"{self.folder}: chat template, line {error.lineno}: {error}") from error

    def template(self) -> jinja2.Template:
        if not isinstance(self._template, jinja2.Template):
            raise Error(f"{self.folder} has no chat template; take the model's instruct version")
        return self._template

    def encode_text(self, text: str) -> list[int]:
        """With the tokenizer's own BOS, unless the text begins with one."""
        bos = self.special.get("bos_token")
        return self._encode(text, add_special_tokens=not (bos and text.startswith(bos)))

    def encode_chat(self, messages: list[Message]) -> list[int]:
        """The template writes any BOS itself."""
        template = self.template()
        try:
            text = template.render(
                messages=messages,
                tools=None,
                documents=None,
                add_generation_prompt=True,
                **self.special,
            )
        except Exception as error:  # a template is a program, and can raise anything
            raise Error(f"the chat template failed: {error}") from error
        return self._encode(text, add_special_tokens=False)

    def _encode(self, text: str, add_special_tokens: bool) -> list[int]:
        try:
            text.encode()
        except UnicodeError as error:
            raise Error(f"the text is not valid Unicode: {error}") from error
        return list(self.codec.encode(text, add_special_tokens=add_special_tokens).ids)

    def _special_id(self, name: str) -> int | None:
        return self.codec.token_to_id(self.special[name]) if name in self.special else None
