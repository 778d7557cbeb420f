import json

import pytest

from gaze.scoring.case import Case
from gaze.scoring.metrics import answer_matches, case_scores
from gaze.scoring.prediction import Prediction
from gaze.training.rewards.benchmark import BenchmarkReward
from gaze.training.rewards.text import ExactMatchReward, TokenF1Reward

OPTIONS = ("Glioma", "Meningioma", "Abscess", "Metastasis")


def test_the_published_kinds_of_reply(data):
    for item in map(json.loads, (data / "terms/answers.jsonl").read_text().splitlines()):
        case = Case("a", answer=item["truth"], choices=item["choices"])
        assert case_scores(case, Prediction(item["said"]))["accuracy"] == item["right"], item


@pytest.mark.parametrize(
    ("reply", "picked"),
    [
        ("<unused94>thought\nGlioma?<unused95>B", "B"),
        ("<think>The answer is A", ""),
        ("It is a glioma.</think>C", "C"),
        ("<answer>A</answer> On reflection, the answer is C.", "C"),
        (r"The answer is A. No, wait: $\boxed{\text{D}}$", "D"),
        ("<answer>A</answer><answer>Meningioma</answer>", "B"),
        ("**Answer:** B\n\nA glioma has no dural tail, and C would restrict.", "B"),
        ("The answer is C. Option A would enhance less.", "C"),
        ("B. Meningioma, because unlike glioma it has a tail", "B"),
        ("The image shows a glioma with oedema.", "A"),
        ("Glioma is tempting, but I would choose D", "D"),
        ("Answer: A. Wait, on reflection the answer is D", "D"),
        ("Given the dural tail the correct answer is B.", "B"),
        ("The best answer is **B**, as A would not enhance.", "B"),
        ("B) Meningioma, because glioma is intra-axial", "B"),
        ("Answer: B, as well as A", ""),
        ("B because of the tail, or C", ""),
        ("I do not think the answer is A.", ""),
        ("It resembles glioma.", ""),
        ("Glioma was considered.", ""),
        ("I see signs of glioma, but it is B.", ""),
        ("Answer: A or B", ""),
        ("Answer: A. Abscess", ""),
        ("Answer: A.\nOr B.", ""),
    ],
)
def test_only_the_last_stated_option_counts(reply, picked):
    right = [a for a in "ABCD" if answer_matches(Case("a", answer=a, choices=OPTIONS), reply)]
    assert "".join(right) == picked


@pytest.mark.parametrize(
    ("truth", "right", "wrong"),
    [
        (
            "yes",
            ["Yes, there is no fracture", "<think>No.</think>Yes", "Answer: no\nAnswer: yes"],
            ["<think>yes</think>", "Yes, no", "yes/no", "Yes. Answer: no", "There is no lesion"],
        ),
        ("liver", ["Spleen? Answer: liver\n\nIt is large."], ["<think>liver</think>spleen"]),
        (">= 5 mm", ["\u2265 5 mm", "at least 5mm"], ["<= 5 mm", "> 5 mm", "5 mm"]),
        ("T2", ["**T2**", "*T2*"], ["T2*", "**T2***"]),
        ("T2*", ["**T2***", "T2 star"], ["T2", "**T2**"]),
        ("ER+/PR-", ["ER positive, PR negative"], ["ER-/PR+", "ER+/PR+", "ER/PR"]),
        ("\u2191 TSH, \u2193 T4", ["\u2191TSH \u2193T4"], ["\u2193 TSH, \u2191 T4", "TSH, T4"]),
        ("left -> right", ["left \u2192 right"], ["left <- right", "left right"]),
    ],
)
def test_free_replies(truth, right, wrong):
    case = Case("a", answer=truth)
    assert [r for r in [truth, *right, *wrong] if answer_matches(case, r)] == [truth, *right]


@pytest.mark.parametrize(
    "choices",
    [
        ("Left > right", "Left < right", "Left = right"),
        ("T2", "T2*"),
        ("Rh+", "Rh-"),
        ("Cyst", "Cysts"),
        ("5%", "5"),
        ("mM", "mm"),
        ("\u2191", "\u2193", "\u2191\u2191"),
        ("1/2", "1:2"),
    ],
)
def test_distinct_choices_stay_distinct(choices):
    for truth in choices:
        case = Case("a", answer=truth, choices=choices)
        for letter, said in zip("ABC", choices, strict=False):
            for reply in (said, letter, f"Answer: {said}", f"{letter}. {said}"):
                assert answer_matches(case, reply) == (said == truth), (truth, reply)


@pytest.mark.parametrize("reward", [ExactMatchReward(), TokenF1Reward()])
def test_text_rewards_ignore_thinking(reward):
    assert reward("", "<think>glioma</think>abscess", {"gold": "glioma"}) == 0
    assert reward("", "<think>abscess</think>glioma", {"gold": "glioma"}) == 1


@pytest.mark.parametrize(
    ("truth", "paraphrase", "negated"),
    [
        (
            "Axial T1 shows an enhancing mass in the left frontal lobe with surrounding edema.",
            "Left frontal tumour that enhances, and perilesional swelling.",
            "Axial T1 shows no enhancing mass in the left frontal lobe with surrounding edema.",
        ),
        (
            "There is a large right pleural effusion.",
            "Fluid fills much of the right pleural space.",
            "There is no large right pleural effusion.",
        ),
        ("No acute haemorrhage.", "Bleeding is not seen.", "Acute haemorrhage."),
    ],
)
def test_the_default_caption_reward_prefers_a_paraphrase_to_a_denial(truth, paraphrase, negated):
    paid = [
        BenchmarkReward()("", each, {"caption": truth}) for each in (truth, paraphrase, negated)
    ]
    assert 1 == paid[0] > paid[1] > paid[2]
