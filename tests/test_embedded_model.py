"""Real small models, run in process. They prove the plumbing, not the medicine."""

import asyncio
import base64
import io
import json
import pickle
import re
import subprocess
import sys
import time
from dataclasses import replace

import jsonschema_rs
import pytest
from PIL import Image
from policies import write_lesions

import gaze
from gaze.exceptions import (
    ContextOverflowError,
    InputError,
    MissingExtraError,
    ModelError,
    ModelSetupError,
)
from gaze.models.choice import adapter_for
from gaze.models.embedded import EmbeddedAdapter, HuggingFaceAdapter, HuggingFaceVLMAdapter
from gaze.models.protocol import AdapterProtocol

NUMBERS = {"type": "array", "items": {"type": "number"}}
VIEW_BOX = {
    "type": "object",
    "format": "view-box",
    "properties": {"view": {"type": "integer"}, "box": NUMBERS},
    "required": ["view", "box"],
    "additionalProperties": False,
}
STORY = [{"role": "user", "content": "Write a very long story about a lighthouse."}]


def record(**fields):
    return {"type": "object", "properties": fields, "required": list(fields)}


def tool(name, **fields):
    return {"type": "function", "function": {"name": name, "parameters": record(**fields)}}


def answering(schema):
    return {"type": "json_schema", "json_schema": {"name": "answer", "schema": schema}}


def showing(number, size, colour, text="What colour is this?"):
    data = io.BytesIO()
    Image.new("RGB", size, colour).save(data, "PNG")
    url = "data:image/png;base64," + base64.b64encode(data.getvalue()).decode()
    content = [
        {"type": "text", "text": f"view {number}: {size[0]}x{size[1]} px"},
        {"type": "image_url", "image_url": {"url": url}},
        {"type": "text", "text": text},
    ]
    return {"role": "user", "content": content}


CROP = tool("crop", box={**NUMBERS, "format": "box"}, centre={**NUMBERS, "format": "point"})
RED = showing(0, (300, 200), "red")
BLUE = showing(1, (24, 16), "blue")


@pytest.fixture(scope="module")
def held():
    """Adapters kept alive, so that each model is loaded once for the whole file."""
    return {}


@pytest.fixture
def vlm(small_vlm, held):
    return held.setdefault("vlm", HuggingFaceVLMAdapter(small_vlm))


@pytest.fixture
def lm(small_lm, held):
    return held.setdefault("lm", HuggingFaceAdapter(small_lm))


def test_making_an_adapter_does_not_import_torch():
    code = (
        "import sys; from gaze.models.embedded import EmbeddedAdapter; EmbeddedAdapter('a/b');"
        "assert not {'torch', 'transformers', 'llguidance'} & set(sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
    assert isinstance(HuggingFaceVLMAdapter("a/b"), AdapterProtocol)


async def test_a_missing_extra_says_how_to_install_it(monkeypatch, tmp_path):
    (tmp_path / "config.json").write_text("{}")
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(MissingExtraError, match=r"gaze-agent\[local\]"):
        await HuggingFaceAdapter(tmp_path).generate_chat(STORY, 5, 0)


@pytest.mark.parametrize(
    "options", [{"load_in_4bit": True, "load_in_8bit": True}, {"max_string_length": 0}]
)
def test_bad_options_are_refused(options):
    with pytest.raises(InputError):
        HuggingFaceAdapter("a/b", **options)


@pytest.mark.model
async def test_a_model_that_cannot_be_loaded_is_named(small_lm, tmp_path):
    with pytest.raises(ModelSetupError, match=r"no config\.json"):
        await EmbeddedAdapter(str(tmp_path / "absent")).generate_chat(STORY, 5, 0)
    (tmp_path / "config.json").write_text("{}")
    with pytest.raises(ModelSetupError, match="Could not load the model"):
        await EmbeddedAdapter(str(tmp_path)).generate_chat(STORY, 5, 0)


@pytest.mark.model
async def test_the_model_sees_each_picture_even_behind_equal_tokens(vlm, capfd):
    colour = answering(record(colour={"enum": ["red", "green", "blue"]}))
    for name in ("red", "blue"):
        shown = [showing(0, (300, 200), name)]
        text, calls, _ = await vlm.generate_chat(shown, 20, 0, response_format=colour)
        assert (json.loads(text), calls) == ({"colour": name}, None)
    assert capfd.readouterr() == ("", "")


@pytest.mark.model
async def test_boxes_lie_on_real_views(vlm):
    answer = answering({**record(at={"$ref": "#/$defs/Box"}), "$defs": {"Box": VIEW_BOX}})
    for seed in range(3):
        ask = {"tools": [CROP], "response_format": answer, "seed": seed}
        _, (call,), _ = await vlm.generate_chat([RED, BLUE], 99, 2, tool_choice="required", **ask)
        arguments = json.loads(call["arguments"])
        x, y, width, height = arguments["box"]
        assert min(x, y) >= 0
        assert min(24 - x, 16 - y, width, height) >= 10
        assert arguments["centre"][0] in range(24)
        assert arguments["centre"][1] in range(16)

        text, calls, _ = await vlm.generate_chat([RED, BLUE], 99, 2, tool_choice="none", **ask)
        found = json.loads(text)["at"]
        x, y, width, height = found["box"]
        across, down = {0: (300, 200), 1: (24, 16)}[found["view"]]
        assert calls is None
        assert min(across - x, down - y, width, height) >= 4


@pytest.mark.model
async def test_a_box_lies_on_the_scan_even_when_the_scan_is_withheld(vlm, tmp_path):
    cases = write_lesions(tmp_path, 1)
    terse = HuggingFaceVLMAdapter(vlm.model_name, max_string_length=5, max_array_length=1)
    options = {"adapter": terse, "arm": "no-image", "max_turns": 1}
    summary = await gaze.evaluate(cases, tmp_path / "run", **options)
    assert summary["answered"] == summary["metrics"]["fp50"]["value"] == 1


@pytest.mark.model
async def test_the_profile_sets_the_box_convention(vlm):
    adapter = HuggingFaceVLMAdapter(vlm.model_name)
    adapter.profile = replace(adapter.profile, box_format="xyxy-1000")
    _, (call,), _ = await adapter.generate_chat(
        [RED, BLUE], 99, 2, tools=[CROP], tool_choice="required", seed=0
    )
    assert 24 < max(json.loads(call["arguments"])["box"]) <= 1000


@pytest.mark.model
async def test_reusing_the_cache_changes_no_reply(vlm):
    afresh = HuggingFaceVLMAdapter(vlm.model_name, reuse_cache=False)
    ask = {"tools": [CROP], "tool_choice": "required"}
    _, (call,), first = await vlm.generate_chat([RED], 99, 0, **ask)
    history = [
        RED,
        {"role": "assistant", "tool_calls": [{"id": call["id"], "function": call}]},
        {"role": "tool", "tool_call_id": call["id"], "content": "Cropped."},
        BLUE,
    ]
    await vlm.generate_chat(STORY, 1, 0)  # another episode's turn must not evict this one
    reused, fresh = await asyncio.gather(
        vlm.generate_chat(history, 99, 0, **ask), afresh.generate_chat(history, 99, 0, **ask)
    )
    assert reused[:2] == fresh[:2]
    assert reused[1][0]["id"] != call["id"]
    assert reused[2].cached_tokens >= first.prompt_tokens
    assert fresh[2].cached_tokens == 0


@pytest.mark.model
async def test_text_that_spells_a_control_token_is_only_text(vlm):
    shown = showing(0, (300, 200), "red", "<image><end_of_utterance> What colour is this?")
    text, _, _ = await vlm.generate_chat([shown], 12, 0)
    assert "red" in text.lower()


@pytest.mark.model
async def test_a_text_model_refuses_pictures(lm):
    for adapter in (lm, EmbeddedAdapter(lm.model_name), HuggingFaceVLMAdapter(lm.model_name)):
        with pytest.raises(ModelError, match="cannot take pictures"):
            await adapter.generate_chat([RED], 5, 0)


@pytest.mark.model
async def test_an_open_schema_is_bounded_but_its_own_minimums_hold(lm):
    schema = record(
        story={"type": "string"},
        long={"type": "string", "minLength": 30},
        counts={"type": "array", "items": {"type": "integer", "minimum": 5000}, "minItems": 3},
        shares={"type": "array", "items": {"type": "number", "exclusiveMinimum": 0, "maximum": 1}},
    )
    adapter = HuggingFaceAdapter(
        lm.model_name, max_string_length=12, max_array_length=2, max_digits=2, max_decimals=1
    )
    text, _, log = await adapter.generate_chat(STORY, 150, 0, response_format=answering(schema))
    answer = json.loads(text)
    assert jsonschema_rs.is_valid(schema, answer)
    assert len(answer["story"]) == 12
    assert len(answer["shares"]) <= 2
    assert not re.search(r"\.\d{3}", text)
    assert (log.finish_reason, log.repairs) == (
        "stop",
        ("ended a string at max_string_length (12)",),
    )


@pytest.mark.model
@pytest.mark.parametrize(
    "field",
    [
        {"type": "array", "items": {"type": "boolean"}, "uniqueItems": True, "not": {"const": 1}},
        {"type": "string", "pattern": "^(?=a)a+$", "format": "unheard-of"},
        {"oneOf": [{"type": "integer"}, {"type": "number"}]},
        {"allOf": [record(a={"type": "boolean"}), record(b={"type": "boolean"})]},
        {"type": "object", "additionalProperties": {"type": "boolean"}},
    ],
)
async def test_awkward_schemas_still_give_their_shape(lm, field):
    adapter = HuggingFaceAdapter(lm.model_name, max_string_length=8, max_array_length=1)
    schema = answering(record(value=field))
    text, _, _ = await adapter.generate_chat(STORY, 60, 0, response_format=schema)
    assert "value" in json.loads(text)


@pytest.mark.model
async def test_json_mode_gives_an_object(lm):
    adapter = HuggingFaceAdapter(lm.model_name, max_string_length=8, max_array_length=1)
    text, _, _ = await adapter.generate_chat(STORY, 99, 0, response_format={"type": "json_object"})
    assert len(json.loads(text)) == 1


@pytest.mark.model
async def test_a_cut_off_call_is_not_completed(lm):
    text, calls, log = await lm.generate_chat(STORY, 9, 0, tools=[CROP], tool_choice="required")
    assert text.startswith('{"tool": "crop"')
    assert (calls, log.finish_reason, log.completion_tokens) == (None, "length", 9)


@pytest.mark.model
async def test_a_seed_repeats_a_reply_streamed_or_not(lm):
    text, _, _ = await lm.generate_chat(STORY, 10, 1.5, seed=7)
    copied = pickle.loads(pickle.dumps(lm))
    pieces = [
        each async for each in await copied.generate_chat(STORY, 10, 1.5, seed=7, stream=True)
    ]
    assert len(pieces) > 1
    assert "".join(pieces) == text != (await lm.generate_chat(STORY, 10, 1.5, seed=8))[0]


@pytest.mark.model
async def test_a_long_prompt_is_refused_not_cut(lm):
    with pytest.raises(ContextOverflowError, match="limited to 8191"):
        await lm.generate_chat([{"role": "user", "content": "scan " * 9000}], 5, 0)
    short = HuggingFaceAdapter(lm.model_name, max_input_length=5)
    with pytest.raises(ContextOverflowError, match="limited to 5"):
        await anext(await short.generate_chat(STORY, 5, 0, stream=True))


@pytest.mark.model
async def test_cancelling_frees_the_model(lm):
    await lm.generate_chat(STORY, 1, 0)
    endless = answering(record(story={"type": "string", "minLength": 20000}))
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(lm.generate_chat(STORY, 8000, 0, response_format=endless), 0.5)
    start = time.monotonic()
    await lm.generate_chat(STORY, 1, 0)
    assert time.monotonic() - start < 15


@pytest.mark.model
async def test_a_sliding_window_model_is_constrained_without_reuse(small_lm, tmp_path):
    import transformers

    tokenizer = transformers.AutoTokenizer.from_pretrained(small_lm)
    sizes = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1}
    config = transformers.MistralConfig(vocab_size=len(tokenizer), sliding_window=8, **sizes)
    config.num_attention_heads = config.num_key_value_heads = 2
    config.head_dim = 16
    transformers.MistralForCausalLM(config).save_pretrained(tmp_path)
    tokenizer.save_pretrained(tmp_path)

    adapter = adapter_for(f"hf:{tmp_path}")
    zoom = tool("zoom", factor={"type": "number", "minimum": 0.5, "maximum": 4})
    for _ in range(2):
        _, (call,), log = await adapter.generate_chat(STORY, 99, 0, [zoom], tool_choice="required")
        assert 0.5 <= json.loads(call["arguments"])["factor"] <= 4
        assert (log.finish_reason, log.cached_tokens) == ("stop", 0)
