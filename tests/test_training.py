"""Real training steps on a tiny random model. They prove the machinery, not learning."""

import importlib.util
import json
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pytest
from conftest import unavailable
from PIL import Image
from support import BOX_SCHEMA, Call, Scripted, blob, run_gaze
from tiny_models import write_tiny_lm, write_tiny_vlm

import gaze
from gaze.agent.trace.events import Reply
from gaze.exceptions import GazeError, InputError, ModelSetupError
from gaze.verifiers import Environment
from gaze.viewer.tools.catalogue import built_in_tools

TOOLS = built_in_tools(gaze.ImageProcessingConfig(), search=False)
VIEWER = {
    "max_turns": 3,
    "max_encode_dimension": 64,
    "disabled_tools": [tool.name for tool in TOOLS if tool.name != "flip_vertical"],
}
QUICK = {"group_size": 4, "learning_rate": 1e-2, "temperature": 0.8, "lora_rank": 2, **VIEWER}
ANSWER = {"answer": "left", "confidence": 0.5}
UNLOADABLE = "hf:./no-such-model"


def write_cases(folder):
    Image.fromarray(blob()).save(folder / "scan.png")
    case = {"image": "scan.png", "question": "Which side?", "choices": ["left", "right"]}
    rows = [{"id": side, **case, "answer": side} for side in case["choices"]]
    (folder / "cases.jsonl").write_text("\n".join(map(json.dumps, rows)))
    return folder / "cases.jsonl"


def confidence(_prompt, completion, _info):
    """A random model's differs from one rollout to the next."""
    return completion.result.confidence


def weights_of(folder):
    from safetensors.numpy import load_file

    return load_file(f"{folder}/model.safetensors")


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    return write_cases(tmp_path_factory.mktemp("cases"))


@pytest.fixture(scope="module")
def tiny(tmp_path_factory, small_vlm):
    if not importlib.util.find_spec("trl"):
        unavailable("the 'train' extra is not installed")
    return write_tiny_vlm(tmp_path_factory.mktemp("tiny"), small_vlm)


@pytest.fixture(scope="module")
def teacher(tmp_path_factory, cases):
    """Right on one case of the two. Its first call fails, and its others have prose around them."""
    call = {"id": "a", **vars(Call("flip_vertical"))}
    script = Call("no_such_tool"), ("Let me look.", [call], gaze.GenerationLog(1, 1, "stop"))
    adapter = Scripted(*script, f"It is plain.\n```json\n{json.dumps(ANSWER, indent=2)}\n```")
    run = tmp_path_factory.mktemp("teacher") / "run"
    gaze.evaluate_sync(cases, run, adapter=adapter, box_format="xyxy-1000", **VIEWER)
    return run


@pytest.fixture(scope="module")
def one_step(tmp_path_factory, cases, tiny):
    """One step of GRPO, and what the language model read and was corrected on in that step."""
    import torch
    from transformers.models.llama.modeling_llama import LlamaModel

    seen = {}

    def watch(module, arguments, keywords, output):
        if isinstance(module, torch.nn.Embedding) and module.num_embeddings > 1000:
            seen["latest"] = arguments[0][0]
        if isinstance(module, LlamaModel) and torch.is_grad_enabled():
            seen.update(tokens=seen["latest"], ancestors=keywords["attention_mask"][0, 0] == 0)
            output[0].register_hook(lambda gradient: seen.update(gradient=gradient[0]))

    out = tmp_path_factory.mktemp("trained")
    with torch.nn.modules.module.register_module_forward_hook(watch, with_kwargs=True):
        summary = gaze.train(cases, out, model=tiny, steps=1, reward=confidence, **QUICK)
    traces = [gaze.Trace.read(path) for path in out.glob("traces/step-00001/*.jsonl")]
    return {**seen, "out": out, "summary": summary, "traces": traces}


def test_a_step_scores_rollouts_with_unlike_numbers_of_pictures_as_they_were_sampled(one_step):
    assert len(one_step["traces"]) == 4
    assert len({len(trace.views) for trace in one_step["traces"]}) > 1
    assert 0 < one_step["summary"]["grpo"]["log_probability_gap"] < 1e-4


def test_only_what_the_policy_wrote_has_a_gradient(one_step):
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(one_step["out"])
    corrected = one_step["gradient"].abs().sum(1).nonzero()[:, 0]
    before = [tokenizer.decode(one_step["tokens"][one_step["ancestors"][at]]) for at in corrected]
    assert any("Result of flip_vertical" in text for text in before)
    written = [
        json.dumps({"tool": reply.calls[0]["name"]}) if reply.calls else f'{{"answer": {reply.text}'
        for trace in one_step["traces"]
        for reply in trace.record.all(Reply)
    ]
    for text in before:
        reply_so_far = text.rpartition("Assistant:")[2].partition("0.")[0]
        assert any(each.startswith(reply_so_far) for each in written), text


def test_rollouts_leave_traces_that_replay(one_step):
    for trace in one_step["traces"]:
        replayed = gaze.replay(trace.path)
        assert (replayed["identical"], replayed["rendered"]) == (True, 1)


async def test_the_result_is_a_model_with_new_language_weights_alone(one_step, tiny, cases):
    out = one_step["out"]
    before, after = weights_of(tiny[3:]), weights_of(out)
    changed = [name for name in before if not np.array_equal(before[name], after[name])]
    assert len(changed) == 14
    assert all("text_model.layers" in name for name in changed)
    assert Image.open(out / "reward.png").format == "PNG"
    assert json.loads((out / "summary.json").read_text()) == one_step["summary"]

    model = one_step["summary"]["model"]
    adapter = gaze.HuggingFaceVLMAdapter(model[3:])
    result = await gaze.analyze(cases.with_name("scan.png"), adapter=adapter, max_turns=1)
    assert result.final_response
    scored = await gaze.evaluate(cases, out.with_name("scored"), model=model, **VIEWER)
    assert (scored["cases"], scored["failed"]) == (2, 0)


@pytest.mark.parametrize("language", [{}, {"model_type": "mistral", "sliding_window": 2048}])
async def test_a_tools_picture_changes_the_turns_after_it(
    language, cases, tiny, small_vlm, tmp_path
):
    from gaze.training.trainer.likelihood import log_probabilities
    from gaze.training.trainer.policy import Policy

    policy = Policy(write_tiny_vlm(tmp_path, small_vlm, **language)[3:], 1.0, 100)
    options = {**VIEWER, "max_turns": 2, "min_tool_calls": 1}
    attempt = await Environment.of_benchmark(cases, adapter=policy, **options).reset(0)
    model = policy.load("cpu", attempt.request)
    look, answer = await policy.play(attempt, np.random.default_rng(0))
    pixels = answer.prompt["pixel_values"].clone()
    pixels[0, 1] *= -1
    other = replace(answer, prompt={**answer.prompt, "pixel_values": pixels})

    same, changed = log_probabilities(model.network, model, [[look, answer], [look, other]])
    sampled = [target.sampled for target in (*look.targets, *answer.targets)]
    assert same.tolist() == pytest.approx(sampled, abs=1e-4)
    first = len(look.targets)
    assert changed[:first].tolist() == pytest.approx(sampled[:first], abs=1e-4)
    assert (same - changed)[first:].abs().max() > 1e-3


def test_an_interrupted_training_resumes_to_the_same_weights(cases, tiny, teacher, tmp_path):
    options = {"model": tiny, "steps": 2, "from_run": teacher, "save_every": 1, **QUICK}
    options |= {"reward": confidence, "group_size": 2, "box_format": "xyxy-1000"}
    reported = []

    def interrupt(progress):
        if (progress.stage, progress.step) == ("grpo", 2):
            raise KeyboardInterrupt

    whole = gaze.train(cases, tmp_path / "whole", **options)
    with pytest.raises(KeyboardInterrupt):
        gaze.train(cases, tmp_path / "cut", on_progress=interrupt, **options)
    (tmp_path / "cut/checkpoints/grpo/checkpoint-2").mkdir()  # as a crash while saving leaves it
    resumed = gaze.train(cases, tmp_path / "cut", on_progress=reported.append, **options)

    assert [(each.stage, each.step) for each in reported] == [("grpo", 2)]
    assert resumed["grpo"]["rewards"] == whole["grpo"]["rewards"]
    np.testing.assert_equal(weights_of(tmp_path / "cut"), weights_of(tmp_path / "whole"))
    with pytest.raises(InputError, match=r"grpo\.group_size was 2, and is now 3"):
        gaze.train(cases, tmp_path / "cut", **options | {"group_size": 3})
    with pytest.raises(InputError, match="is at step 2"):
        gaze.train(cases, tmp_path / "cut", **options | {"steps": 1})


def test_the_command_fine_tunes_on_the_good_turns_of_good_episodes(
    cases, tiny, teacher, tmp_path, monkeypatch
):
    from gaze.training.trainer import fine_tuning

    taught, score = [], fine_tuning.log_probabilities

    def watch(network, model, episodes):
        decode = model.processor.tokenizer.decode
        for turn in episodes[0]:
            taught.append((turn.prompt["pixel_values"].shape[1], decode(turn.target_tokens)))
        return score(network, model, episodes)

    monkeypatch.setattr(fine_tuning, "log_probabilities", watch)
    flags = "--from", teacher, "--steps", 0, "--fine-tuning-steps", 3, "--fine-tuning-rate", 0.01
    flags += "--model", tiny, "--out", tmp_path / "out", "--box-format", "xyxy-1000"
    done = run_gaze("train", cases, *flags, "--json")
    assert done.returncode == 0, done.stderr
    tuned = json.loads(done.stdout)["fine_tuning"]
    assert "3/3: fine-tuning, loss" in done.stderr
    assert tuned["episodes"] == 1
    assert gaze.HuggingFaceVLMAdapter(tmp_path / "out").profile.box_format == "xyxy-1000"
    assert tuned["losses"] == sorted(set(tuned["losses"]), reverse=True)
    assert taught == 3 * [
        (1, '{"tool": "flip_vertical", "arguments": {}}<end_of_utterance>'),
        (2, json.dumps({"answer": ANSWER}) + "<end_of_utterance>"),
    ]


def test_grpo_moves_the_policy_towards_the_reward(cases, tiny, tmp_path):
    options = {**QUICK, "max_turns": 1, "learning_rate": 0.03, "reward": confidence}
    rewards = gaze.train(cases, tmp_path, model=tiny, steps=8, **options)["grpo"]["rewards"]
    assert np.mean(rewards[:2]) < 0.75 < 0.9 < np.mean(rewards[-2:]), rewards


def test_a_reward_that_never_varies_stops_the_training_early(cases, tiny, tmp_path):
    options = {**QUICK, "group_size": 2, "max_turns": 1, "max_tokens": 4}
    with pytest.raises(GazeError, match=r"In 10 step.* never varied within a group.*--from"):
        gaze.train(cases, tmp_path, model=tiny, steps=1000, **options)
    assert {"config.json", "reward.png"} <= {each.name for each in tmp_path.iterdir()}


def test_a_model_that_cannot_see_is_refused(cases, tiny, small_vlm, tmp_path):
    with pytest.raises(ModelSetupError, match="text-only and cannot take pictures"):
        gaze.train(cases, tmp_path / "out", model=write_tiny_lm(tmp_path / "lm", small_vlm))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": "gpt-4o"}, "needs a model's weights"),
        ({"base_url": "http://127.0.0.1:1"}, "takes no base_url"),
        ({"temperature": 0}, "temperature cannot be 0: it must be greater than 0"),
        ({"learning_rate": float("inf")}, "learning_rate cannot be inf"),
        ({"group_size": 1}, "group_size cannot be 1: it must be greater than or equal to 2"),
        ({"steps": 0}, "Without --from"),
        ({"metrics": ["box_f1"]}, "2 of 2 cases, such as left, could never earn a reward"),
        ({"from_run": "."}, "is not a run folder"),
    ],
)
def test_bad_options_are_refused_before_a_model_is_loaded(options, message, cases, tmp_path):
    with pytest.raises(InputError, match=message):
        gaze.train(cases, tmp_path / "out", **{"model": UNLOADABLE} | options)
    assert not (tmp_path / "out").exists()


def test_a_run_with_other_boxes_is_refused(cases, teacher, tmp_path):
    with pytest.raises(InputError, match="Give --box-format xyxy-1000"):
        gaze.train(cases, tmp_path, model=UNLOADABLE, from_run=teacher, box_format="yxyx-1000")


def test_the_grammar_follows_the_box_format_that_is_asked_for(tiny, cases):
    options = {"box_format": "xyxy-1000", "max_turns": 1, "max_encode_dimension": 32}
    events = []
    with suppress(gaze.AgenticProcessingError):  # a random model's corners may be in any order
        scan = cases.with_name("scan.png")
        gaze.analyze_sync(scan, model=tiny, schema=BOX_SCHEMA, on_event=events.append, **options)
    reply = next(event for event in events if event["type"] == "reply")
    assert max(json.loads(reply["text"])["box"]["box"]) > 32


def test_a_folder_of_other_files_is_left_alone(cases):
    with pytest.raises(InputError, match="is not a training"):
        gaze.train(cases, cases.parent, model=UNLOADABLE)


def test_the_command_names_a_damaged_image(tmp_path):
    cases = write_cases(tmp_path)
    (tmp_path / "scan.png").write_bytes((tmp_path / "scan.png").read_bytes()[:100])
    done = run_gaze("train", cases, "--model", UNLOADABLE, "--out", tmp_path / "out")
    assert (done.returncode, done.stdout) == (2, "")
    assert "case left: " in done.stderr


CALL = {"id": "a", "type": "function", "function": {"name": "flip_vertical", "arguments": "{}"}}


@pytest.mark.parametrize(
    ("reply", "broken"),
    [
        ({"content": "<think>Hm.</think> I will look.", "tool_calls": [CALL]}, False),
        ({"content": None, "tool_calls": [CALL]}, False),
        ("Not an answer.", False),
        (json.dumps(ANSWER), False),
        ("", True),
        ('<tool_call>{"name": "flip_vertical", "arguments": {}}</tool_call>', True),
        ({"tool_calls": [{**CALL, "id": None}]}, True),
        ({"tool_calls": [{"id": "a", "name": "flip_vertical", "arguments": "{oops"}]}, True),
    ],
)
async def test_feedback_says_when_a_tidied_turn_broke_the_sequence(reply, broken, cases):
    attempt = await Environment.of_benchmark(cases, **VIEWER).reset(0)
    assert (await attempt.step(reply)).sequence_broken is broken
