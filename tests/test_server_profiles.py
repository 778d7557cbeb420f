"""What each profile sends, strict schemas, and cost. Every reply here is made up."""

import re
from typing import Literal

import jsonschema_rs
import pytest
from pydantic import BaseModel, Field
from servers import ask, episode, made_up_body
from support import DONE, Call, completion, last_text, serve

import gaze
from gaze.core.util.data_files import read_data
from gaze.models import profiles
from gaze.models.http import faults

TEXT = {"type": "string"}
USUAL = {"max_tokens": 99, "temperature": 0.0, "seed": 3}
NESTED_EFFORT = {"reasoning": {"effort": "low"}}
EFFORT = {"reasoning_effort": "low"}


@pytest.mark.parametrize(
    ("profile", "model", "sent"),
    [
        (
            "openai",
            "openai/gpt-4o",
            {"model": "gpt-4o", "max_completion_tokens": 99, "temperature": 0.0, "seed": 3},
        ),
        ("openai", "o3", {"max_completion_tokens": 99, "seed": 3, **EFFORT}),
        ("openai", "gpt-5.4-mini", {"max_completion_tokens": 99, "seed": 3}),
        ("openrouter", "openai/gpt-4o", USUAL | NESTED_EFFORT),
        ("openrouter", "openai/gpt-5", {"max_tokens": 99, "seed": 3, **NESTED_EFFORT}),
        (
            "openrouter",
            "anthropic/claude-sonnet-4.5",
            USUAL | NESTED_EFFORT | {"cache_control": {"type": "ephemeral"}},
        ),
        ("gemini", "gemini-3-pro", {"max_tokens": 99, **EFFORT}),
        ("anthropic", "claude-opus-4", {"max_tokens": 99, "temperature": 0.0}),
        ("lmstudio", "openai/gpt-oss-20b", USUAL | EFFORT),
        ("llamacpp", "a-model", USUAL),
        ({"name": "vllm", "extra_body": {"top_k": 5}}, "a-model", USUAL | EFFORT | {"top_k": 5}),
    ],
)
async def test_a_server_gets_the_parameters_that_it_takes(profile, model, sent):
    options = {"max_tokens": 99, "seed": 3, "reasoning_enabled": True, "reasoning_effort": "low"}
    with serve(DONE) as server:
        await episode(server, profile, model=model, **options)
    (request,) = server.requests
    fixed = ("messages", "tools", "response_format")
    assert {k: v for k, v in request.items() if k not in fixed} == {"model": model, **sent}


async def test_caching_and_reasoning_are_asked_for_only_when_enabled():
    with serve(DONE) as server:
        await episode(server, "openrouter", model="anthropic/claude-4", enable_caching=False)
    assert not server.requests[0].keys() & {"cache_control", "reasoning"}


@pytest.mark.parametrize(
    ("profile", "turns"),
    [
        ("openai", [(True, "required", True), (True, "none", True)]),
        ("anthropic", [(True, "required", False), (True, "none", False)]),
        ("vllm", [(True, "required", False), (False, None, True)]),
        ({"name": "ollama", "api": "chat"}, [(True, None, False), (False, None, True)]),
    ],
)
async def test_tools_their_choice_and_the_schema_follow_the_profile(profile, turns):
    with serve(Call("invert"), DONE) as server:
        await episode(server, profile, max_turns=2, min_tool_calls=1)
    sent = [("tools" in r, r.get("tool_choice"), "response_format" in r) for r in server.requests]
    assert sent == turns


@pytest.mark.parametrize(
    ("profile", "sent"), [("lmstudio", None), ("vllm", {"type": "json_object"})]
)
async def test_json_mode_is_asked_of_servers_that_have_it(profile, sent):
    with serve(DONE) as server:
        await episode(server, profile, schema=None, use_tools=False)
    assert server.requests[0].get("response_format") == sent


@pytest.mark.parametrize(
    ("profile", "message"),
    [
        ("vlm", "Choose from generic, openai"),
        ({"name": ["vllm"]}, "Choose from"),
        (["vllm"], "not list"),
        ({"max_image": 3}, "no field 'max_image'"),
        ({"max_images": 0}, "^The field max_images cannot be 0: it must be greater than 0"),
        ({"schema": "loose"}, "field schema"),
        ({"box_format": "yolo"}, "box"),
        ({"input_price": 1}, "together"),
        ({"input_price": float("nan"), "output_price": 1}, "input_price"),
    ],
)
def test_a_bad_profile_is_refused_with_its_cause(profile, message):
    with pytest.raises(gaze.InputError, match=message):
        gaze.OpenAIAdapter("a-model", base_url="http://localhost:8000/v1", profile=profile)


def test_a_users_fields_lie_over_the_familys_and_a_whole_profile_replaces_them():
    own = {"max_images": 4, "size_multiple": 14}
    laid = gaze.LMStudioAdapter("qwen2.5-vl-7b", timeout=9, profile=own).profile
    assert (laid.name, laid.timeout, laid.max_images, laid.size_multiple) == ("lmstudio", 9, 4, 14)
    whole = gaze.OpenAIAdapter("gemma-3", base_url="http://localhost/v1", profile=gaze.Profile())
    assert whole.profile.box_format == "xyxy-px"


class Mass(BaseModel):
    kind: Literal["mass"]
    size: int
    box: gaze.Box


class Bleed(BaseModel):
    kind: Literal["bleed"]
    size: int = 0


class Report(BaseModel):
    impression: str = Field(min_length=4)
    note: str = "none"
    findings: list[Mass | Bleed]


def objects_in(value):
    children = value.values() if isinstance(value, dict) else value
    own = [value] if isinstance(value, dict) and value.get("type") == "object" else []
    nested = (child for child in children if isinstance(child, dict | list))
    return own + [found for child in nested for found in objects_in(child)]


async def test_a_schema_is_sent_strict_and_the_answer_is_held_to_the_users_own():
    answer = {"impression": "Bleed.", "note": None, "findings": [{"kind": "bleed", "size": None}]}
    with serve({**answer, "impression": "No"}, answer) as server:
        result = await episode(server, "openai", schema=Report)
    wrapper = server.requests[0]["response_format"]["json_schema"]
    assert wrapper["strict"] is True
    nodes = objects_in(wrapper["schema"])
    assert len(nodes) == 4
    for node in nodes:
        assert (node["required"], node["additionalProperties"]) == (list(node["properties"]), False)
    assert not any(word in str(wrapper) for word in ("minLength", "default", "'format'"))
    assert jsonschema_rs.is_valid(wrapper["schema"], answer)
    assert "/impression" in last_text(server.requests[1])
    assert result.final_response["findings"] == ({"kind": "bleed"},)
    assert "note" not in result.final_response


async def test_choices_without_a_type_get_one():
    schema = {"type": "object", "properties": {"a": {"const": 1}, "b": {"enum": ["x", None]}}}
    with serve({"a": None, "b": None}) as server:
        result = await episode(server, "openai", schema=schema)
    sent = server.requests[0]["response_format"]["json_schema"]["schema"]["properties"]
    assert [field["anyOf"][0]["type"] for field in sent.values()] == ["integer", ["string", "null"]]
    assert result.final_response == {"b": None, "continue": False}


@pytest.mark.parametrize(
    "field",
    [
        True,
        {},
        {"type": "object"},
        {"type": "object", "properties": {}},
        {"type": "object", "properties": {"a": TEXT}, "additionalProperties": True},
        {"type": "array"},
        {"allOf": [TEXT]},
        {"$ref": "#/properties/finding"},
    ],
)
async def test_a_schema_that_strict_mode_cannot_hold_is_sent_as_it_is(field):
    schema = {"type": "object", "properties": {"finding": TEXT, "other": field}}
    with serve(DONE) as server:
        await episode(server, "openai", schema=schema)
    wrapper = server.requests[0]["response_format"]["json_schema"]
    assert (wrapper["strict"], wrapper["schema"]) == (False, schema)


PRICES = {"input_price": 2, "cached_price": 0.5, "output_price": 10}
USAGE = {
    "prompt_tokens": 1000,
    "completion_tokens": 100,
    "prompt_tokens_details": {"cached_tokens": 400},
}


@pytest.mark.parametrize(
    ("prices", "usage", "cost"),
    [
        (None, USAGE, None),
        (PRICES, USAGE, 0.0024),
        ({**PRICES, "cached_price": None}, USAGE, 0.003),
        (PRICES, {**USAGE, "total_tokens": 1200}, 0.0034),
        (PRICES, {**USAGE, "cost": 0.5}, 0.5),
        (PRICES, None, None),
        (PRICES, {"prompt_tokens": "many", "completion_tokens": None}, None),
    ],
)
async def test_cost_is_the_servers_or_comes_from_the_users_prices(prices, usage, cost):
    with serve(made_up_body({**completion("Hi."), "usage": usage})) as server:
        _, _, log = await ask(server, prices)
    assert log.cost == pytest.approx(cost)


async def test_usage_is_summed_over_an_episode_and_recorded():
    replies = [made_up_body({**completion(s), "usage": USAGE}) for s in (Call("invert"), DONE)]
    with serve(*replies) as server:
        result = await episode(server, PRICES)
    assert result.usage == gaze.Usage(2000, 200, 800, 0, 0.0048)
    assert result.trace.outcome["usage"] == vars(result.usage)


def test_every_rule_in_the_data_files_is_usable():
    """A misspelt rule would otherwise fail only for the model or the refusal that matches it."""
    families = read_data(profiles.__file__, "profiles.toml")["families"]
    changes = read_data(faults.__file__, "faults.toml")["changes"]
    for rules, patterns in (families, {"models", "where"}), (changes, {"says"}):
        for rule in rules:
            assert rule.keys() <= {*patterns, "set", "if_unsupported"}
            assert all(re.compile(rule[name]) for name in patterns & rule.keys())
            gaze.Profile(**profiles.with_nulls(rule["set"]))
