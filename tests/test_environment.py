import asyncio
import json
import math
from types import SimpleNamespace

import numpy as np
import pytest
from policies import CROP, LOOKS, MISSES, findings, lesion_of, seen_box, write_lesions
from support import BOX_SCHEMA, Call, Scripted, completion, pictures_in, serve, turn_of

import gaze
from gaze.verifiers import (
    Environment,
    ExactMatchReward,
    GazeAdapter,
    IoUReward,
    extract_completion_text,
)
from gaze.verifiers.medmarks import MedMarksNova


async def play(environment, case, *script):
    attempt, history = await environment.reset(case), []
    while not attempt.done:
        request = {"messages": attempt.messages}
        assert request["messages"][: len(history)] == history
        step = script[min(turn_of(request), len(script) - 1)]
        await asyncio.sleep(0)
        reply = completion(step(request) if callable(step) else step, turn_of(request))
        feedback = await attempt.step(reply)
        history = request["messages"]
        assert feedback.done or attempt.messages[len(history) + 1 :] == feedback.messages
    assert feedback.reward == attempt.reward
    return attempt


def task(schema=None, **options):
    return gaze.SimpleProcessor(
        system_prompt="Look.", user_message="Find it.", response_schema=schema, **options
    )


async def test_a_box_drawn_on_a_crop_comes_home_before_it_is_scored(tmp_path):
    environment = Environment.of_benchmark(write_lesions(tmp_path), metrics=["map50_95"])
    assert (await play(environment, 0, *LOOKS)).reward == 1
    assert (await play(environment, 0, *MISSES)).reward == 0


async def test_inference_replay_and_the_environment_give_the_same_events(tmp_path):
    cases, script = write_lesions(tmp_path, 1), [Call("nonsense"), CROP, "no JSON", LOOKS[1]]
    with serve(*script) as server:
        await gaze.evaluate(cases, tmp_path / "run", model="policy", base_url=server.url)
    inferred = gaze.Trace.read(next((tmp_path / "run" / "traces").iterdir()))
    trained = await play(Environment.of_benchmark(cases, log_dir=tmp_path / "log"), 0, *script)

    def events(trace):
        passing = ("prev", "seconds", "time")
        kept = [{k: v for k, v in each.items() if k not in passing} for each in trace.events]
        # What went on the wire is the trainer's business, and the environment cannot know it.
        return [
            each | {"log": each["log"] | {"sent": {}}} if "log" in each else each for each in kept
        ]

    assert {"tool", "picture", "nudge", "outcome"} <= {each["type"] for each in inferred.events}
    assert events(trained.trace) == events(inferred)
    for trace in (inferred.path, trained.trace.path):  # replay compares event by event
        replayed = gaze.replay(trace)
        assert (replayed["identical"], replayed["rendered"]) == (True, 1)


async def test_256_attempts_at_once_share_nothing(tmp_path):
    processor = task(BOX_SCHEMA, max_encode_dimension=300)
    cases = write_lesions(tmp_path, 256, "bbox")
    environment = Environment.of_processor(processor, IoUReward(), cases)
    looks = [[Call("flip_horizontal")], [Call("rotate"), Call("flip_vertical")], [Call("reset")]]
    attempts = await asyncio.gather(
        *(play(environment, n, looks[n % 3], lambda r: {"box": seen_box(r)}) for n in range(256))
    )
    assert [list(each.result.final_response["box"]) for each in attempts] == [
        pytest.approx(lesion_of(number), abs=0.01) for number in range(256)
    ]
    assert min(each.reward for each in attempts) > 0.99


@pytest.mark.slow
async def test_200_000_rows_start_without_their_images(tmp_path):
    write_lesions(tmp_path, 1)
    (tmp_path / "broken.png").write_bytes(b"reading this would fail")
    with (tmp_path / "many.jsonl").open("w") as file:
        for number in range(200_000):
            image = "broken.png" if number else "0.png"
            file.write(f'{{"id": {number}, "image": "{image}", "boxes": [{lesion_of(0)}]}}\n')
    environment = Environment.of_benchmark(tmp_path / "many.jsonl")
    assert len(environment.cases) == 200_000
    assert (await play(environment, 0, *LOOKS)).reward == 1
    with pytest.raises(gaze.InputError, match=r"broken\.png"):
        await environment.reset(1)


async def test_the_truth_enters_no_prompt_and_no_model_is_made():
    class Careless(gaze.SimpleProcessor):
        def get_user_message(self, images, metadata):
            return json.dumps(metadata)

    processor = Careless(system_prompt="", user_message="", adapter_factory=lambda: 1 / 0)
    case = {"question": "Which?", "context": "kept", "answer": "SECRET", "gold": "SECRET"}
    environment = Environment.of_processor(processor, ExactMatchReward(), [case])
    attempt = await play(environment, 0, "prose", {"answer": "secret"})
    shown = json.dumps(attempt.messages)
    assert (attempt.reward, "kept" in shown, "SECRET" in shown) == (1, True, False)


async def test_a_reward_of_ones_own_is_given_the_whole_checked_answer(tmp_path):
    given = {}

    def reward(prompt, completion, info):
        given.update(info, prompt=prompt, answer=json.loads(extract_completion_text(completion)))
        return 0.25

    cases = write_lesions(tmp_path, 1, "bbox")
    environment = Environment.of_processor(task(BOX_SCHEMA), reward, cases)
    attempt = await play(environment, 0, CROP, lambda request: {"box": seen_box(request)})
    assert (attempt.reward, given["image_area"], len(given["prompt"])) == (0.25, 60_000, 2)
    assert given["answer"]["box"] == pytest.approx(given["bbox"], abs=1)


async def test_a_truth_in_fractions_meets_a_homed_box_and_many_boxes_earn_their_mean(tmp_path):
    write_lesions(tmp_path, 1)
    case = {"image_path": "0.png", "bbox": [0.2, 0.2, 0.4, 0.45]}
    schema = {"properties": {"findings": {"type": "array", "items": BOX_SCHEMA}}}
    environment = Environment.of_processor(task(schema), IoUReward(), image_base_path=tmp_path)
    assert (await play(environment, case, *LOOKS)).reward > 0.95
    scatter = findings(lesion_of(0), *[[200, 150, 210 + n, 160] for n in range(49)])
    assert (await play(environment, case, scatter)).reward == pytest.approx(1 / 50)


async def test_a_policy_that_never_answers_earns_nothing_and_keeps_its_tools(tmp_path):
    cases = write_lesions(tmp_path, 1)
    environment = Environment.of_benchmark(cases, max_turns=4, profile={"max_images": 2})
    attempt = await play(environment, 0, Call("invert"))
    assert (attempt.reward, attempt.summary()["tool_calls"], len(attempt.tools)) == (0, 3, 24)
    assert len(pictures_in({"messages": attempt.messages})) == 4
    with pytest.raises(RuntimeError, match="ended"):
        await attempt.step("more")


async def test_raw_text_from_a_trainer_may_call_tools(tmp_path):
    attempt = await Environment.of_benchmark(write_lesions(tmp_path, 1)).reset(0)
    feedback = await attempt.step('<tool_call>{"name": "invert", "arguments": {}}</tool_call>')
    assert [message["role"] for message in feedback.messages] == ["tool", "user"]
    attempt.abandon()
    assert (attempt.reward, attempt.trace.outcome["cause"]) == (0, "cancelled")


async def test_the_messages_end_with_the_last_reply_and_are_the_trainers_to_change(tmp_path):
    environment = Environment.of_benchmark(write_lesions(tmp_path, 1))
    attempt = await environment.reset(np.int64(0))
    shown = json.dumps([attempt.messages, attempt.tools])
    attempt.messages.append({"role": "assistant", "content": "mine"})
    attempt.tools[0]["function"]["parameters"].clear()
    for each in (attempt, await environment.reset(0)):
        assert json.dumps([each.messages, each.tools]) == shown
    await attempt.step(answer := json.dumps(MISSES[1]))
    assert attempt.messages[2:] == [{"role": "assistant", "content": answer}]


async def test_what_is_no_reply_costs_no_turn_and_a_filtered_one_earns_nothing(tmp_path):
    attempt = await Environment.of_benchmark(write_lesions(tmp_path, 1)).reset(0)
    for odd in ({"error": "overloaded"}, {"choices": []}, {"tool_calls": ["zoom"]}, None):
        with pytest.raises(gaze.InputError):
            await attempt.step(odd)
    call = SimpleNamespace(model_dump=lambda: {"id": "1", "function": {"name": "invert"}})
    await attempt.step({"role": "assistant", "tool_calls": [call]})
    assert [message["role"] for message in attempt.messages[2:]] == ["assistant", "tool", "user"]
    assert (await attempt.step({"choices": [{"finish_reason": "content_filter"}]})).reward == 0


async def test_a_hook_that_raises_closes_the_trace():
    class Picky(gaze.SimpleProcessor):
        def should_continue(self, response):
            return response["more"]

    processor = Picky(system_prompt="", user_message="")
    attempt = await Environment.of_processor(processor, ExactMatchReward()).reset({})
    with pytest.raises(KeyError):
        await attempt.step("{}")
    assert (attempt.done, attempt.reward, attempt.trace.outcome["cause"]) == (True, 0, "error")


async def test_a_reward_may_be_async_and_must_be_finite():
    async def reward(prompt, completion, info):
        return info["worth"]

    environment = Environment.of_processor(task(), reward)
    assert (await play(environment, {"worth": 0.5}, {})).reward == 0.5
    with pytest.raises(gaze.InputError, match="finite"):
        await play(environment, {"worth": math.nan}, {})


async def test_a_case_is_read_as_people_write_it(tmp_path):
    write_lesions(tmp_path, 1)
    case = {"image": ".\\0.png", "exclude": 123, "image_size": 336, "bbox": [0.2, 0.2, 0.4, 0.45]}
    environment = Environment.of_processor(task(BOX_SCHEMA), IoUReward(), image_base_path=tmp_path)
    attempt = await play(environment, case, {"box": lesion_of(0)})
    assert attempt.reward == pytest.approx(1)
    assert attempt.trace.events[0]["settings"]["exclude"] == ["123"]
    with pytest.raises(gaze.InputError, match="is a link"):
        await environment.reset({"image": "data:image/png;base64," + "A" * 5000})


async def test_images_are_sought_beside_their_file_and_then_from_here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "data").mkdir()
    cases = write_lesions(tmp_path / "data", 1)
    (tmp_path / "0.png").write_bytes(b"another file of that name")
    environment = Environment.of_processor(task(), IoUReward(), cases)
    for name in ("0.png", "data/0.png"):
        attempt = await environment.reset({"image_path": name})
        assert len(pictures_in({"messages": attempt.messages})) == 1


@pytest.mark.parametrize("field", ["reasoning", "reasoning_content"])
async def test_reasoning_stays_in_the_history(field):
    attempt = await Environment.of_processor(task(), IoUReward()).reset({})
    await attempt.step(completion("prose", **{field: "Hm."}))
    assert attempt.messages[2] == {"role": "assistant", "content": "prose", field: "Hm."}


def test_medmarks_never_passes_the_test_split_off_as_another(tmp_path):
    with pytest.raises(gaze.InputError, match=r"no train\.jsonl"):
        MedMarksNova("train").load(tmp_path)
    with pytest.raises(gaze.InputError, match="iou_threshold"):
        MedMarksNova(iou_threshold=0)


async def test_the_reward_is_the_score_that_evaluation_gives(tmp_path):
    rows = [{"id": 1, "question": "Where?", "answer": "left frontal lobe"}]
    (cases := tmp_path / "cases.json").write_text(json.dumps(rows))
    said = {"answer": "left lobe", "confidence": 0.5}
    summary = await gaze.evaluate(cases, tmp_path / "run", adapter=Scripted(said))
    attempt = await play(Environment.of_benchmark(cases, metrics=["token_f1"]), 0, said)
    assert attempt.reward == summary["metrics"]["token_f1"]["value"] == pytest.approx(0.8)


async def test_medmarks_rows_are_scored_by_its_own_rule(tmp_path):
    write_lesions(tmp_path, 1)
    row = {"image_path": "0.png", "clinical_history": "Seizures.", "caption": "left frontal mass"}
    row |= {"diagnosis": "Glioma", "boxes": [lesion_of(0)]}
    (tmp_path / "nova_test.jsonl").write_text(json.dumps(row))
    benchmark = MedMarksNova()
    (case,) = benchmark.load(tmp_path)
    said = {
        "caption": "frontal mass",
        "diagnosis": {"primary_diagnosis": "glioma"},
        "localization": [{"bounding_box": box} for box in (lesion_of(0), [0, 0, 300, 200])],
    }
    summary = await gaze.evaluate(
        benchmark, tmp_path / "run", data=tmp_path, adapter=Scripted(said)
    )
    names = ("caption_f1", "diagnosis_match", "localization_f1")
    assert [summary["metrics"][name]["value"] for name in names] == pytest.approx([0.8, 1, 2 / 3])
    assert "Seizures." in benchmark.task(case).user


async def test_the_adapter_answers_verifiers_messages_with_the_processors_model(tmp_path):
    class Echo(gaze.SimpleProcessor):
        def get_user_message(self, images, metadata):
            return f"{metadata['user_prompt']} {metadata.get('answer')}"

    write_lesions(tmp_path, 1)
    model, heard = Scripted(CROP, {"answer": "4"}), []
    adapter = GazeAdapter(
        Echo(system_prompt="", user_message="", adapter=model, on_event=heard.append)
    )
    result = await adapter.process_verifiers_messages(
        [{"role": "user", "content": "How many?"}],
        {"image_path": str(tmp_path / "0.png"), "answer": "4", "exclude": [7]},
    )
    assert heard[0]["settings"]["exclude"] == ["7"]
    assert model.requests[0]["messages"][1]["content"][0]["text"] == "How many? None"
    assert (result["response"]["answer"], result["is_complete"]) == ("4", True)
    assert [call["name"] for call in result["tool_calls"]] == ["crop"]


@pytest.mark.parametrize(
    ("text", "named"),
    [('{"a": 1}\n\n{"a": \n', "row 3"), ('{"a": 1}\n[1]', "row 2"), (" ", "empty")],
)
def test_a_bad_file_of_cases_names_its_row(tmp_path, text, named):
    (tmp_path / "cases.jsonl").write_text(text)
    environment = Environment.of_processor(task(), IoUReward(), tmp_path / "cases.jsonl")
    with pytest.raises(gaze.InputError, match=named):
        list(environment.cases)


@pytest.mark.parametrize("form", ["{}\n", "[{}]"])
def test_a_row_keeps_its_fields_as_they_are_written(tmp_path, form):
    row = {"Patient ID": "007", "myPrompt": [{"role": "user"}]}
    (tmp_path / "cases.jsonl").write_text(form.format(json.dumps(row)))
    assert Environment.of_processor(task(), IoUReward(), tmp_path / "cases.jsonl").cases == [row]
