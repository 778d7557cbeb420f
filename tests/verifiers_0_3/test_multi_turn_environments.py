"""The bindings for verifiers 0.3, driven by its own rollout code against a loopback policy."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import verifiers as vf
from benchmark_folders import FOLDERS, knowing
from policies import CROP, LOOKS, lesion_of, right_only_on_the_first_case, seen_box, write_lesions
from support import BOX, Call, blob, pictures_in, serve, tool_names
from test_documentation import BLOCK, ROOT

import gaze
from gaze import AgenticProcessorBase
from gaze.datasets import BENCHMARKS, find_benchmark
from gaze.verifiers import (
    BaseMultiTurnEnv,
    ExactMatchReward,
    GazeAdapter,
    IoUReward,
    VerifiableProcessorMixin,
    load_environment,
    medmarks,
)


@pytest.fixture(autouse=True)
def folder(clean_environment, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("KEY", "x")
    monkeypatch.setenv("GAZE_CACHE_DIR", str(tmp_path / "cache"))
    rows = [{"question": "2 + 2?", "answer": "4"}, {"question": "3 + 3?", "answer": 6, "task": "t"}]
    Path("my_data.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))


async def roll_out(env, *script, count=1, **options):
    with serve(*script) as server:
        client = vf.ClientConfig(api_base_url=server.url, api_key_var="KEY", max_retries=0)
        results = await env.evaluate(client, "policy", num_examples=count, **options)
    outputs = sorted(results["outputs"], key=lambda output: output["example_id"])
    return outputs, server.requests


class MyProcessor(VerifiableProcessorMixin, AgenticProcessorBase):
    def get_system_prompt(self, images, metadata):
        return "You are a helpful assistant."

    def get_user_message(self, images, metadata):
        return metadata.get("question", "")

    def get_response_schema(self):
        return None

    def validate_response(self, response):
        return "continue" in response

    def get_reward_function(self):
        return ExactMatchReward()


class Locator(MyProcessor):
    def get_response_schema(self):
        return {"type": "object", "properties": {"bbox": BOX}, "required": ["bbox"]}

    def get_reward_function(self):
        return IoUReward()


async def test_the_first_quick_start_counts_turns_and_logs():
    class MyEnvironment(BaseMultiTurnEnv):
        def get_system_prompt(self):
            return "You are a helpful assistant."

        def _build_user_message(self, case):
            return f"Question: {case['question']}"

    env = MyEnvironment(dataset_path="my_data.jsonl", max_turns=5, log_dir="./logs")
    assert env.dataset[0]["info"] == {"question": "2 + 2?", "answer": "4", "case_index": 0}
    _, requests = await roll_out(env, "hmm", count=2)
    assert len(requests) == 10
    assert {each["messages"][1]["content"] for each in requests} == {
        "Question: 2 + 2?",
        "Question: 3 + 3?",
    }
    logged = map(json.loads, Path("logs/rollouts.jsonl").read_text().splitlines())
    assert [len(each["completion"]) for each in logged] == [5, 5]


async def test_a_stop_of_ones_own_and_a_reward_in_a_rubric():
    class Stopping(BaseMultiTurnEnv):
        @vf.stop
        async def said_something(self, state):
            return bool(state["trajectory"])

    env = Stopping([{"question": "?", "answer": "4"}], rubric=vf.Rubric([ExactMatchReward()]))
    (output,), requests = await roll_out(env, "4")
    assert (output["reward"], output["ExactMatchReward"], len(requests)) == (1, 1, 1)


async def test_the_third_quick_start_scores_a_right_answer_1_with_one_call():
    env = MyProcessor.as_verifiers_env(max_turns=5, dataset_path="my_data.jsonl")()
    outputs, requests = await roll_out(env, {"answer": "4", "continue": False}, count=2)
    assert ([output["reward"] for output in outputs], len(requests)) == ([1, 0], 2)


async def test_an_answer_on_the_last_turn_counts():
    env = MyProcessor.as_verifiers_env(max_turns=2)([{"question": "?", "answer": "4"}])
    (output,), requests = await roll_out(env, "four", {"answer": 4})
    assert (output["reward"], len(requests)) == (1, 2)


async def test_a_rollout_that_crops_and_boxes_what_it_sees_earns_the_reward(tmp_path):
    made = Locator.as_verifiers_env(dataset_path=write_lesions(tmp_path, 1, "bbox"))
    right = (CROP, lambda request: {"bbox": seen_box(request)})
    (output,), requests = await roll_out(made(log_dir="logs"), *right, state_columns=["gaze"])
    assert output["reward"] > 0.95
    assert (output["tool_calls"], output["answered"]) == (1, 1)
    assert [len(pictures_in(request)) for request in requests] == [1, 2]
    assert requests[1]["messages"][:2] == requests[0]["messages"]
    assert "crop" in tool_names(requests[0])
    assert gaze.replay(output["gaze"]["trace"])["identical"]
    (output,), _ = await roll_out(made(), CROP, {"bbox": {"view": 1, "box": lesion_of(0)}})
    assert output["reward"] < 0.05


async def test_a_history_stays_one_that_servers_take(tmp_path):
    env = load_environment(write_lesions(tmp_path, 1))
    (output,), requests = await roll_out(env, [Call("reset")] * 40, LOOKS[1])
    messages = requests[1]["messages"]
    results = [message["tool_call_id"] for message in messages if message["role"] == "tool"]
    assert [call["id"] for call in messages[2]["tool_calls"]] == results
    assert output["reward"] == 1


async def test_a_call_with_broken_json_does_not_stay_in_the_history(tmp_path):
    broken = Call("zoom")
    broken.arguments = "{factor"
    _, requests = await roll_out(load_environment(write_lesions(tmp_path, 1)), broken, LOOKS[1])
    assert requests[1]["messages"][2]["tool_calls"][0]["function"]["arguments"] == "{}"


async def test_a_hook_that_raises_fails_only_its_rollout():
    class Picky(MyProcessor):
        def get_user_message(self, images, metadata):
            return metadata["question"]

        def should_continue(self, response):
            return response["more"]

    def policy(request):
        return {"answer": "4"} | ({"more": False} if "easy" in str(request["messages"]) else {})

    cases = [{"answer": "4"}, *({"question": q, "answer": "4"} for q in ("hard", "easy"))]
    outputs, _ = await roll_out(Picky.as_verifiers_env()(cases), policy, count=3)
    assert [each["reward"] for each in outputs] == [0, 0, 1]
    assert [bool(each["error"]) for each in outputs] == [True, True, False]


def test_pixels_cannot_go_in_a_data_set():
    with pytest.raises(gaze.InputError, match="as paths"):
        MyProcessor.as_verifiers_env()([{"image": blob()}])


async def test_a_bad_image_fails_only_its_rollout(tmp_path):
    cases = write_lesions(tmp_path, 2)
    (tmp_path / "0.png").write_bytes(b"not a picture")
    outputs, _ = await roll_out(load_environment(cases), *LOOKS, count=2)
    assert [(each["reward"], bool(each["error"])) for each in outputs] == [(0, True), (1, False)]


async def test_the_adapter_makes_an_environment_too():
    made = GazeAdapter(processor=MyProcessor()).create_environment_class(max_turns=5)
    env = made(dataset_path="my_data.jsonl")
    (output,), _ = await roll_out(env, {"answer": "4"})
    assert (output["reward"], env.max_turns, isinstance(env, BaseMultiTurnEnv)) == (1, 5, True)


@pytest.mark.parametrize("name", BENCHMARKS)
async def test_each_benchmark_rewards_the_truth(name, tmp_path):
    benchmark, data = find_benchmark(name, FOLDERS[name](tmp_path / "data"))
    cases = list(benchmark.load(data))
    env = vf.load_environment("gaze-env", benchmark=name, data=str(data))
    right, _ = await roll_out(env, knowing(cases), count=-1)
    wrong, _ = await roll_out(env, knowing(cases, right=False), count=-1)
    assert [output["reward"] for output in right] == pytest.approx([1] * len(cases))
    assert max(output["reward"] for output in wrong) < 0.2


async def test_medmarks_has_no_tools_and_weighs_its_three_parts(tmp_path):
    write_lesions(tmp_path, 1)
    row = {"image_path": "0.png", "caption": "a mass", "diagnosis": "glioma"}
    Path("test.jsonl").write_text(json.dumps(row | {"boxes": [lesion_of(0)]}))
    said = {"caption": "a mass", "diagnosis": {"primary_diagnosis": "abscess"}, "continue": False}
    said["localization"] = [{"bounding_box": lesion_of(0), "label": "mass"}]
    env = vf.load_environment("gaze.verifiers.medmarks", data_dir=".")
    (output,), requests = await roll_out(env, said)
    assert (output["reward"], tool_names(requests[0])) == (pytest.approx(0.66), [])
    (output,), _ = await roll_out(medmarks.load_environment(task="caption", data_dir="."), said)
    assert output["reward"] == 1


async def test_medmarks_reads_novas_own_files(tmp_path):
    env = medmarks.load_environment(data_dir=FOLDERS["nova"](tmp_path / "data"))
    assert all(row["info"]["history"] for row in env.dataset)


def test_vf_eval_runs_a_file_of_cases(tmp_path):
    arguments = json.dumps({"benchmark": str(write_lesions(tmp_path))})
    with serve(CROP, right_only_on_the_first_case) as server:
        done = subprocess.run(
            [
                *(Path(sys.executable).with_name("vf-eval"), "gaze-env", "-a", arguments),
                *("-m", "policy", "-b", server.url, "-k", "KEY", "-n", "2", "-r", "1"),
                *("--disable-tui", "--save-results", "--output-dir", "out"),
            ],
            env={**os.environ, "HOME": str(tmp_path)},
            capture_output=True,
            text=True,
            timeout=300,
        )
    assert done.returncode == 0, done.stderr
    outputs = map(json.loads, next(Path("out").glob("**/results.jsonl")).read_text().splitlines())
    assert {each["info"]["id"]: each["reward"] for each in outputs} == {"case-0": 1, "case-1": 0}
    assert len(server.requests) == 4


def test_the_manuals_examples_run(tmp_path):
    write_lesions(tmp_path, 1)
    blocks = BLOCK.findall((ROOT / "docs" / "verifiers.md").read_text())
    assert blocks
    for _, block in blocks:
        exec(block, scope := {})
        assert isinstance(scope["env"], vf.MultiTurnEnv)
