"""What open models and their servers need. Replies are made up, and the Qwen3-VL is random."""

import json

import pytest
from servers import ALL_BUT_INVERT, episode, in_order, made_up_error, made_up_reply, roles, views_in
from support import BOX_SCHEMA, DONE, Call, blob, bright_box, pictures_in, serve, turn_of

import gaze

MEDGEMMA = "google/medgemma-1.5-4b-it"


@pytest.mark.parametrize("profile", [None, "vllm", "sglang"])
@pytest.mark.parametrize("model", ["google/gemma-3-27b-it", MEDGEMMA])
async def test_gemma_3_is_shown_its_tools_in_alternating_turns(model, profile):
    with serve({"tool": "invert"}, {"answer": DONE}) as server:
        result = await episode(server, profile, model=model)
    last = server.requests[-1]
    assert (result.get_tools_used(), "tools" in last) == ({"invert"}, False)
    assert roles(last) == ["system", "user", "assistant", "user"]
    assert "invert(" in last["messages"][0]["content"]


def thousandths(request):
    """The bright box of the last picture, as Gemma writes it."""
    pixels = pictures_in(request)[-1][1]
    assert pixels.shape[0] == pixels.shape[1]
    x1, y1, x2, y2 = (1000 * edge / len(pixels) for edge in bright_box(pixels))
    return [y1, x1, y2, x2]


@pytest.mark.parametrize("look", [None, "flip_vertical", "crop", "crop on an earlier view"])
@pytest.mark.parametrize("size", [(600, 240), (240, 600)])
async def test_medgemma_gets_square_pictures_and_its_boxes_come_home(size, look):
    def play(request):
        turn, seen = turn_of(request), len(pictures_in(request))
        if look == "crop on an earlier view" and turn < 2:
            first = thousandths({"messages": request["messages"][:2]})
            crop = {"tool": "look", "arguments": {"box": first, "view": 0}}
            return crop if turn else {"tool": "look", "arguments": {"box": [0, 0, 200, 200]}}
        if look and not turn:
            arguments = {"box": thousandths(request)} if look == "crop" else {}
            return {"tool": look, "arguments": arguments}
        return {"answer": {"box": {"view": seen - 1, "box": thousandths(request)}}}

    options = {"toolset": "viewer"} if look == "crop on an earlier view" else {}
    with serve(play) as server:
        scan = blob(*size, (100, 130, 220, 200))
        result = await episode(server, model=MEDGEMMA, images=scan, schema=BOX_SCHEMA, **options)
    assert all(each.success for turn in result.turns for each in turn.tool_results)
    assert result.final_response["box"] == pytest.approx((100, 130, 220, 200), abs=1)
    assert gaze.replay(result.trace)["identical"]
    if "crop" in str(look):
        (panel,) = result.trace.views[-1].panels
        x1, y1, x2, y2 = panel.to_source.rect(panel.rect)
        assert ((x1 + x2) / 2, (y1 + y2) / 2) == pytest.approx((160, 165), abs=1)


@pytest.mark.parametrize(
    "model",
    ["zai-org/GLM-4.6V", "glm-4.1v-9b", "OpenGVLab/InternVL3_5-8B", "openbmb/MiniCPM-V-4_5"],
)
def test_families_that_write_corners_in_thousandths(model):
    served = gaze.OpenAIAdapter(model, base_url="http://localhost:8000/v1")
    embedded = gaze.HuggingFaceVLMAdapter(model)
    assert served.profile.box_format == embedded.profile.box_format == "xyxy-1000"


@pytest.mark.parametrize(
    ("name", "model_type", "expected"),
    [
        ("HuggingFaceTB/SmolVLM-500M-Instruct", "idefics3", ("xywh-px", 1)),
        ("Qwen/Qwen3-VL-8B-Instruct", "qwen3_vl", ("xyxy-1000", 1)),
        ("Qwen/Qwen2.5-VL-7B-Instruct", "qwen2_5_vl", ("xyxy-px", 28)),
        ("google/gemma-3-4b-it", "gemma3", ("yxyx-1000", 1)),
        ("llava-hf/llava-1.5-7b-hf", "llava", ("xyxy-px", 1)),
    ],
)
def test_an_embedded_model_writes_its_familys_boxes(name, model_type, expected, tmp_path):
    (tmp_path / "config.json").write_text(json.dumps({"model_type": model_type}))
    (tuned := tmp_path / "tuned").mkdir()
    (tuned / "adapter_config.json").write_text(json.dumps({"base_model_name_or_path": name}))
    for each in (name, tmp_path, tuned):
        profile = gaze.HuggingFaceVLMAdapter(each).profile
        assert (profile.box_format, profile.size_multiple) == expected


SGLANG = (
    "Requested token count exceeds the model's maximum context length of 8192 tokens. You "
    "requested a total of {total} tokens: {prompt} tokens from the input messages and {asked} "
    "tokens for the completion."
)
VLLM = (
    "This model's maximum context length is 8192 tokens. However, you requested {total} tokens "
    "({prompt} in the messages, {asked} in the completion)."
)


@pytest.mark.parametrize("words", [SGLANG, VLLM])
async def test_max_tokens_is_lowered_to_fit_before_any_picture_is_dropped(words):
    def small(request):
        prompt, asked = 3000 * len(views_in(request)), request["max_tokens"]
        if asked > 8192:
            text = f"max_completion_tokens is too large: {asked}.This model supports at most 8192"
            return made_up_error(400, f"{text} completion tokens.")(request)
        if (total := prompt + asked) >= 8192:
            return made_up_error(400, words.format(total=total, prompt=prompt, asked=asked))(
                request
            )
        accepted.append((views_in(request), asked))
        return Call("invert") if turn_of(request) < 2 else DONE

    accepted = []
    with serve(small) as server:
        result = await episode(server, "sglang")
    assert accepted == [([0], 5191), ([0, 1], 2191), ([0, 2], 2191)]
    assert result.trace.of_type("reply")[0]["log"]["sent"]["max_tokens"] == 5191
    assert "max_tokens (16384) was lowered" in result.trace.outcome["warnings"][0]


@pytest.mark.parametrize("profile", ["vllm", {"name": "ollama", "api": "chat"}])
async def test_reasoning_goes_back_under_its_own_name(profile):
    with serve(made_up_reply(Call("invert"), reasoning="Look first."), DONE) as server:
        await episode(server, profile)
    assert server.requests[1]["messages"][2]["reasoning"] == "Look first."


async def test_a_server_that_refuses_its_own_reasoning_gets_no_more_of_it():
    refusal = made_up_error(400, "'messages.2': property 'reasoning' is unsupported")
    with serve(made_up_reply(Call("invert"), reasoning="Hm."), in_order(refusal, DONE)) as server:
        await episode(server)
    assert ["reasoning" in each["messages"][2] for each in server.requests[1:]] == [True, False]


async def test_a_model_that_cannot_think_answers_with_a_warning():
    with serve(in_order(made_up_error(400, '"llava" does not support thinking'), DONE)) as server:
        result = await episode(server, "ollama", api="chat", reasoning_enabled=True)
    assert ["reasoning_effort" in each for each in server.requests] == [True, False]
    assert "reasoning effort (high) was not sent" in result.trace.outcome["warnings"][0]


TEMPLATE = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{% for p in m.content %}"
    "{% if p.type == 'image' %}<|vision_start|><|image_pad|><|vision_end|>"
    "{% else %}{{ p.text }}{% endif %}{% endfor %}<|im_end|>\n{% endfor %}<|im_start|>assistant\n"
)


@pytest.fixture
def random_qwen3_vl(small_lm, tmp_path):
    """A model with random weights, and the tokens of SmolLM2."""
    from transformers import AutoTokenizer, Qwen3VLConfig, Qwen3VLForConditionalGeneration

    tokenizer = AutoTokenizer.from_pretrained(small_lm)
    names = "image_pad", "video_pad", "vision_start", "vision_end"
    tokenizer.add_tokens([f"<|{name}|>" for name in names], special_tokens=True)
    tokenizer.chat_template = TEMPLATE
    tokenizer.save_pretrained(tmp_path)
    small = {"hidden_size": 16, "intermediate_size": 16}
    heads = {"num_attention_heads": 1, "num_key_value_heads": 1, "head_dim": 16}
    rope = {"rope_type": "default", "rope_theta": 1e4, "mrope_section": [4, 2, 2]}
    config = Qwen3VLConfig(
        text_config=small
        | heads
        | {"vocab_size": len(tokenizer), "num_hidden_layers": 1, "rope_parameters": rope},
        vision_config=small
        | {"depth": 1, "num_heads": 1, "out_hidden_size": 16, "deepstack_visual_indexes": [0]},
        **{
            f"{name.removesuffix('_pad')}_token_id": tokenizer.convert_tokens_to_ids(f"<|{name}|>")
            for name in names
        },
    )
    Qwen3VLForConditionalGeneration(config).save_pretrained(tmp_path)
    shared = {"patch_size": 16, "processor_class": "Qwen3VLProcessor"}
    for file, kind in {
        "preprocessor_config.json": {"image_processor_type": "Qwen2VLImageProcessorFast"},
        "video_preprocessor_config.json": {"video_processor_type": "Qwen3VLVideoProcessor"},
    }.items():
        (tmp_path / file).write_text(json.dumps(shared | kind))
    return tmp_path


@pytest.mark.model
async def test_a_qwen3_vl_runs_an_episode_with_the_local_extra_alone(random_qwen3_vl):
    result = await gaze.analyze(
        blob(),
        model=f"hf:{random_qwen3_vl}",
        schema={
            "type": "object",
            "properties": {"seen": {"type": "boolean"}},
            "required": ["seen"],
        },
        disabled_tools=ALL_BUT_INVERT,
        min_tool_calls=1,
        max_turns=2,
        reasoning_enabled=True,
    )
    assert (result.get_tools_used(), len(result.trace.views)) == ({"invert"}, 2)
    assert result.trace.of_type("start")[0]["task"]["box_format"] == "xyxy-1000"
    assert "reasoning effort (high) was not sent" in result.trace.outcome["warnings"][0]
