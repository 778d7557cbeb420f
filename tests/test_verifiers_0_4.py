"""The taskset and harness, driven by verifiers' own command."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from aiohttp import web
from conftest import unavailable
from policies import CROP, right_only_on_the_first_case, write_lesions
from support import completion, serve, tool_names

import gaze

VF_EVAL = Path(sys.executable).with_name("vf-eval")


@pytest.fixture(autouse=True)
def installed():
    if not VF_EVAL.exists():
        unavailable("the 'verifiers-v1' extra is not installed")


@pytest.mark.slow
def test_vf_eval_rewards_the_policy_that_looks(tmp_path):
    options = {"log_dir": "traces", "metrics": ["map50_95"]}

    def reasons_then_crops(_):
        return web.json_response(completion(CROP, reasoning="A closer look."))

    with serve(reasons_then_crops, right_only_on_the_first_case) as server:
        done = subprocess.run(
            [
                *(VF_EVAL, "gaze-env", "-m", "policy", "--no-push", "--no-rich"),
                *("--env.agent.runtime.type", "subprocess"),
                *("--env.taskset.benchmark", write_lesions(tmp_path)),
                *("--env.taskset.options", json.dumps(options)),
                *("--client.base-url", server.url, "--client.api-key-var", "KEY"),
            ],
            cwd=tmp_path,
            env={**os.environ, "PRIME_RUNS_MODE": "disabled", "KEY": "x", "HOME": str(tmp_path)},
            capture_output=True,
            text=True,
            timeout=300,
        )
    assert done.returncode == 0, done.stderr
    from verifiers.v1 import WireEpisode

    (results,) = tmp_path.glob("outputs/**/traces.jsonl")
    episodes = map(WireEpisode.model_validate_json, results.read_text().splitlines())
    traces = {trace.task.data.id: trace for each in episodes for trace in each.traces}
    assert {name: trace.reward for name, trace in traces.items()} == {"case-0": 1, "case-1": 0}
    assert [(each.num_turns, each.num_branches) for each in traces.values()] == [(2, 1)] * 2
    assert len(server.requests) == 4
    assert all("crop" in tool_names(each) and "temperature" not in each for each in server.requests)
    assert gaze.replay(tmp_path / traces["case-0"].info["gaze"]["trace"])["identical"]


def test_the_older_binding_says_which_extra_it_needs():
    with pytest.raises(ImportError, match=r"gaze-agent\[verifiers\]"):
        from gaze.verifiers import BaseMultiTurnEnv  # noqa: F401
