"""This module turns a conversation into a model's input tensors."""

import base64
import io
from collections.abc import Sequence
from typing import Any

from PIL import Image

from gaze.core.errors import ModelError, import_extra
from gaze.core.util.values import Json
from gaze.models.embedded.loading import Loaded
from gaze.models.messages import parts_of, text_part


def encode(model: Loaded, messages: Sequence[Json]) -> Any:
    """Return the inputs for messages that are in the system, user and assistant roles."""
    pictures = []
    turns: list[Json] = []
    controls = model.vocabulary.control_text
    for message in messages:
        content: list[Json] = []
        for part in parts_of(message):
            if part.get("type") == "image_url":
                pictures.append(_picture(part, model.name))
                content.append({"type": "image"})
            elif part.get("type") == "text":
                # Text that spells a control token must not act as one.
                text = controls.sub(lambda match: f"{match[0][0]} {match[0][1:]}", part["text"])
                text = text.encode(errors="replace").decode()
                content.append(text_part("\n" + text if content else text))
            else:
                raise ModelError(f"{model.name} cannot read {part.get('type')} parts.", model.name)
        turns.append({"role": message["role"], "content": content or [text_part("")]})

    text = _render(model, turns)
    tokenizer = model.processor.tokenizer if model.sees else model.processor
    # Some image-text templates leave the opening token to the tokenizer.
    opened = not model.sees or text.startswith(tokenizer.bos_token or "")
    images = {"images": [pictures]} if pictures else {}
    return model.processor(
        text=[text], **images, add_special_tokens=not opened, return_tensors="pt"
    )


def _render(model: Loaded, turns: list[Json]) -> str:
    def apply(turns: list[Json]) -> str:
        if not model.sees:
            turns = [
                {**turn, "content": "".join(part["text"] for part in turn["content"])}
                for turn in turns
            ]
        # A grammar leaves no room for a reasoning block, so the template must not open one.
        options = {"tokenize": False, "add_generation_prompt": True, "enable_thinking": False}
        return str(model.processor.apply_chat_template(turns, **options))

    try:
        return apply(turns)
    except import_extra("jinja2", "local").TemplateError:
        if [turn["role"] for turn in turns[:2]] != ["system", "user"]:
            raise
    # Some templates refuse the system role.
    system, user, *rest = turns
    joined = [*system["content"], text_part("\n\n"), *user["content"]]
    return apply([{**user, "content": joined}, *rest])


def _picture(part: Json, model_name: str) -> Image.Image:
    source = part["image_url"]
    header, _, data = (source if isinstance(source, str) else source["url"]).partition(",")
    if not (header.startswith("data:") and header.endswith(";base64")):
        raise ModelError("An embedded model takes pictures as base64 data URLs only.", model_name)
    try:
        return Image.open(io.BytesIO(base64.b64decode(data))).convert("RGB")
    except (OSError, ValueError) as error:
        raise ModelError("A picture in the conversation cannot be decoded.", model_name) from error
