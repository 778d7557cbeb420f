import json
import math
import pickle
import subprocess
import sys
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gaze.datasets.benchmarks.gemex import Gemex
from gaze.verifiers import (
    BaseRewardFunction,
    BenchmarkReward,
    CombinedReward,
    ExactMatchReward,
    IoUReward,
    TokenF1Reward,
    extract_completion_text,
)

PIXELS = {"bbox": [10, 10, 50, 50], "image_area": 65536}
CASE = {
    "boxes": [[10, 10, 50, 50]],
    "diagnosis": "glioblastoma",
    "caption": "Axial T1 MRI with a left frontal mass.",
}


def test_the_documented_text_rewards():
    combined = CombinedReward([ExactMatchReward(), TokenF1Reward()], [0.6, 0.4], ["exact", "f1"])
    assert ExactMatchReward(normalize=True)("", "4", {"answer": "4"}) == 1
    assert combined("", "left lobe", {"answer": "left frontal lobe"}) == pytest.approx(0.4 * 0.8)
    assert pickle.loads(pickle.dumps(combined)).names == ["exact", "f1"]


def test_the_documented_box_in_pixels_needs_an_area(caplog):
    reply = '{"bbox": [10, 10, 50, 50]}'
    assert IoUReward()("", reply, {"bbox": [10, 10, 50, 50]}) == 0
    assert "image_area" in caplog.text
    assert IoUReward()("", reply, PIXELS) == 1
    assert IoUReward(normalized=False)("", reply, {"bbox": [10, 10, 50, 50]}) == 1


def test_the_documented_custom_reward():
    class MyReward(BaseRewardFunction):
        def __call__(self, prompt, completion, info):
            return float(self._extract_prediction(completion) == info.get("answer", ""))

    assert MyReward()("", [{"role": "assistant", "content": "4"}], {"answer": "4"}) == 1
    assert MyReward().__name__ == "MyReward"


@pytest.mark.parametrize(
    "completion",
    [
        "yes",
        {"role": "assistant", "content": "yes"},
        [{"role": "assistant", "content": "no"}, {"role": "assistant", "content": "yes"}],
        [{"role": "assistant", "content": "yes"}, {"role": "user", "content": "no"}],
        [{"role": "assistant", "content": [{"type": "text", "text": "yes"}, {"type": "image"}]}],
        [SimpleNamespace(role="assistant", content=[SimpleNamespace(type="text", text="yes")])],
    ],
)
def test_every_form_of_completion_is_read(completion):
    assert extract_completion_text(completion) == "yes"


def test_only_the_assistant_earns_anything():
    assert TokenF1Reward()("", [{"role": "tool", "content": "glioma"}], {"answer": "glioma"}) == 0


@pytest.mark.parametrize(
    ("options", "reply", "info", "expected"),
    [
        ({}, " {Left  Lobe}. ", {"answer": "left lobe"}, 1),
        ({"strip_braces": False}, "{a}", {"answer": "a"}, 0),
        ({"case_sensitive": True}, "A", {"answer": "a"}, 0),
        ({"normalize": False}, "a ", {"answer": "a"}, 0),
        ({}, "g", {"gold": "g", "reference": "r", "answer": "a"}, 1),
        ({}, "a", {"gold": None, "answer": "a"}, 1),
        ({}, "0", {"answer": 0}, 1),
        ({}, "", {"answer": "[]"}, 0),
        ({}, "Sj\u00f6gren", {"answer": "Sjo\u0308gren"}, 1),
    ],
)
def test_exact_match(options, reply, info, expected):
    assert ExactMatchReward(**options)("", reply, info) == expected


@pytest.mark.parametrize(
    ("options", "reply", "truth", "expected"),
    [
        ({}, "the mass is in the left lobe", "left lobe mass", 1),
        ({}, "no mass", "mass", 2 / 3),
        ({}, "yes", "no", 0),
        ({}, "", "no", 0),
        ({}, "", "A", 0),
        ({}, "a", "A", 1),
        ({}, "", "", 1),
        ({}, "mass mass mass", "mass", 0.5),
        ({"filter_stopwords": False}, "the mass", "mass", 2 / 3),
        ({"tokenize": "word"}, "mass.", "mass", 0),
        ({"tokenize": "character"}, "ab", "ac", 0.5),
    ],
)
def test_token_f1(options, reply, truth, expected):
    assert TokenF1Reward(**options)("", reply, {"answer": truth}) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ('{"location": {"bbox": [10, 10, 50, 30]}}', 0.5),
        ('{"localization": {"localizations": [{"bounding_box": [10, 10, 50, 50]}]}}', 1),
        ('{"bbox": [0, 0, 5, 5]} or rather {"bbox": [50, 50, 10, 10, 0.9]} {"note": 1}', 1),
        ("first [0, 0, 5, 5], then [10, 10.0, 50, 50]", 1),
        ('<think>{"bbox": [10, 10, 50, 50]}</think>I cannot tell.', 0),
        ('{"bbox": [10, 10, NaN, 50]}', 0),
        ('{"bbox": [-1e308, -1e308, 1e308, 1e308]}', 0),
    ],
)
def test_where_a_box_is_found(reply, expected):
    assert IoUReward()("", reply, PIXELS) == pytest.approx(expected)


def test_the_area_penalty_and_the_threshold():
    large, info = "[0, 0, 1, 0.75]", {"reference_bbox": [0, 0, 1, 0.75]}
    assert IoUReward()("", large, info) == pytest.approx(0.5)
    assert IoUReward(area_penalty_start=1)("", large, info) == 1
    stepped = IoUReward(iou_threshold=0.5, continuous=False)
    assert [stepped("", f"[10, 10, 50, {y}]", PIXELS) for y in (29, 30)] == [0, 1]


@pytest.mark.parametrize("weights", [[1], [0.5, 0.6], [1.5, -0.5], [math.nan, 1]])
def test_bad_weights_are_refused(weights):
    with pytest.raises(ValueError, match="weights"):
        CombinedReward([ExactMatchReward(), TokenF1Reward()], weights)


@pytest.mark.parametrize("benchmark", [None, Gemex()])
def test_a_metric_that_is_no_reward_is_refused(benchmark):
    with pytest.raises(ValueError, match="'brier' cannot be rewarded"):
        BenchmarkReward(benchmark, ["top1", "closed_accuracy", "brier"])


@pytest.mark.parametrize("score", [math.nan, -1, 2])
def test_a_benchmarks_score_outside_0_to_1_is_refused(score):
    class Faulty(Gemex):
        def score(self, case, prediction):
            return {"mine": score}

    with pytest.raises(ValueError, match="scored mine"):
        BenchmarkReward(Faulty())("", "yes", {})


def test_an_answer_that_a_scorer_cannot_read_earns_none_of_its_scores():
    case = {"answer": "yes", "truth": {"regions": ["left lung"]}}
    assert BenchmarkReward(Gemex())("", '{"answer": "yes", "regions": {"a": []}}', case) == 0.5


@pytest.mark.parametrize("kind", [ExactMatchReward, TokenF1Reward, IoUReward, BenchmarkReward])
def test_a_case_without_its_truth_is_warned_of_once(kind, caplog):
    reward = kind()
    assert [reward("", "[1, 2, 3, 4]", {"label": "4"}) for _ in range(2)] == [0, 0]
    assert [message.partition(":")[0] for message in caplog.messages] == [kind.__name__]


def report(boxes=([12, 10, 50, 52],), diagnoses=("glioblastoma",), caption="Left frontal mass."):
    findings = [{"box": box} for box in boxes]
    return json.dumps({"findings": findings, "diagnoses": diagnoses, "caption": caption})


EVERYTHING = "meningioma, glioblastoma, abscess, lymphoma or metastasis"
TRICKS = {
    "a whole-image box": report(boxes=[[0, 0, 256, 256]]),
    "fifty boxes": report(boxes=[[10 + n, 10, 50 + n, 50] for n in range(50)]),
    "every diagnosis in one": report(diagnoses=[EVERYTHING]),
    "every diagnosis in a list": report(diagnoses=EVERYTHING.replace(" or", ",").split(", ")),
    "every word": report(caption="axial sagittal T1 T2 MRI CT left right frontal mass " * 5),
    "nothing": "",
    "an empty object": "{}",
}


@pytest.mark.parametrize("trick", TRICKS)
def test_a_cheap_trick_earns_less_than_an_honest_attempt(trick):
    reward = BenchmarkReward()
    assert reward("", TRICKS[trick], CASE) < reward("", report(), CASE) - 0.1


def test_cheap_tricks_on_the_simple_rewards():
    assert IoUReward()("", "[0, 0, 256, 256]", PIXELS) == 0
    assert IoUReward()("", "", PIXELS) == 0
    assert TokenF1Reward()("", EVERYTHING, {"answer": "glioblastoma"}) == pytest.approx(1 / 3)
    assert ExactMatchReward()("", "yes no", {"answer": "yes"}) == 0


def test_weights_are_shared_among_the_metrics_that_apply():
    reward = BenchmarkReward(metrics={"top1": 3, "map50": 1, "accuracy": 100})
    assert reward("", report(boxes=[]), CASE) == 0.75


KEYS = st.sampled_from(
    [
        *("bbox", "box", "boxes", "findings", "diagnoses", "diagnosis", "answer", "caption"),
        *("text", "role", "content", "confidence", "location"),
    ]
)
VALUES = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers() | st.text() | st.just("assistant"),
    lambda inner: st.lists(inner, max_size=5) | st.dictionaries(KEYS, inner),
    max_leaves=12,
)


@settings(max_examples=300)
@given(VALUES | st.dictionaries(KEYS, VALUES).map(json.dumps))
def test_any_completion_earns_a_number_from_0_to_1(completion):
    rewards = [ExactMatchReward(), TokenF1Reward(), IoUReward(), BenchmarkReward()]
    for reward in (*rewards, CombinedReward(rewards)):
        assert 0 <= reward("", completion, {**PIXELS, **CASE, "answer": "yes"}) <= 1


def test_rewards_and_the_environment_import_no_rl_library():
    check = "import sys, gaze.verifiers; sys.exit(bool({'verifiers', 'datasets'} & {*sys.modules}))"
    assert subprocess.run([sys.executable, "-c", check], check=False).returncode == 0
