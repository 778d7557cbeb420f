import json

import pytest

from gaze.scoring.case import Case
from gaze.scoring.metrics import (
    answer_matches,
    case_scores,
    diagnosis_matches,
    is_closed,
    normalise_diagnosis,
    token_f1,
)
from gaze.scoring.prediction import Prediction
from gaze.scoring.text.caption_terms import is_abnormal

OPTIONS = ("Pneumonia", "Pleural effusion", "Tension pneumothorax", "Pneumothorax")
VERDICTS = ("yes", "no", "maybe")


@pytest.mark.parametrize(
    ("predicted", "truth"),
    [
        ("GBM", "Glioblastoma multiforme"),
        ("**Glioblastoma (GBM)**.", "glioblastoma"),
        ("Central pontine myelinolysis (CPM)", "central pontine myelinolysis"),
        ("Most likely a left frontal meningioma (WHO grade I)", "Meningioma"),
        ("meningioma", "left meningioma"),
        ("1. Meningioma", "meningioma"),
        ("severe pulmonary hypertension", "pulmonary hypertension"),
        ("low-grade glioma", "glioma"),
        ("Astrocytoma, grade II", "WHO grade 2 astrocytoma"),
        ("cerebral metastases", "Metastasis of the brain"),
        ("Subarachnoid haemorrhage", "SAH"),
        ("Sjögren's syndrome", "Sjogren syndrome"),
        ("PRES", "Posterior reversible encephalopathy syndrome"),
        ("No tumour", "no tumor"),
        ("脑膜瘤。", "脑膜瘤"),
        ("ГЛИОМА", "глиома"),
    ],
)
def test_diagnoses_that_match(predicted, truth):
    assert diagnosis_matches(predicted, truth)


@pytest.mark.parametrize(
    ("predicted", "truth"),
    [
        ("not glioblastoma", "glioblastoma multiforme"),
        ("not glioblastoma multiforme", "glioblastoma multiforme"),
        ("glioma is unlikely", "glioma"),
        ("glioma (ruled out)", "glioma"),
        ("no tumor", "tumor"),
        ("tumor", "no tumor"),
        ("an", "acoustic neuroma"),
        ("an abscess", "acoustic neuroma"),
        ("pre", "PRES"),
        ("glioma or meningioma", "glioma"),
        ("glioma, meningioma, abscess", "glioma"),
        ("glioma meningioma abscess", "glioma"),
        ("glioma (vs lymphoma)", "glioma"),
        ("brain lung liver abscess", "brain abscess"),
        ("abscess", "brain abscess"),
        ("right meningioma", "left meningioma"),
        ("high-grade glioma", "low-grade glioma"),
        ("Chiari II malformation", "Chiari I malformation"),
        ("non-small cell carcinoma", "small cell carcinoma"),
        ("small renal cell carcinoma", "small cell carcinoma"),
        ("lung metastasis from brain tumor", "brain metastasis from lung tumor"),
        ("hepatitis", "hepatitis A"),
        ("pulmonary hypertension", "hypertension"),
        ("ganglioglioma", "glioma"),
        ("胶质瘤", "脑膜瘤"),
        ("", "glioma"),
        ("", ""),
    ],
)
def test_diagnoses_that_do_not_match(predicted, truth):
    assert not diagnosis_matches(predicted, truth)


def test_names_in_any_script_stay_distinct():
    names = ["脑膜瘤", "глиома", "ورم", "दिल", "दाल", "뇌종양", "がん", "かん", "มะเร็ง", "?", "a"]
    assert len(set(map(normalise_diagnosis, names)) - {""}) == len(names)
    assert normalise_diagnosis(" Brain  Tumours. ") == "brain tumor"


@pytest.mark.parametrize(
    ("truth", "choices", "right", "wrong"),
    [
        (
            "no",
            (),
            ["No.", "no, it is normal", "**Answer:** No", "The lungs are clear, so no."],
            ["Yes, it is abnormal", "normal", "not known", "yes and no", "No idea", "No. Yes."],
        ),
        ("Yes", (), ["yes", "Yes, it is abnormal"], ["not yes", "eyes", "Yes or no", "maybe yes"]),
        ("TRUE", (), ["yes", "True", "Yes, it is"], ["no", "false", "not true", "true or false"]),
        ("maybe", VERDICTS, ["Maybe, as the trial was small", "C"], ["yes", "yes, no, maybe"]),
        ("no", VERDICTS, ["No, it did not", "B", "Yes. Answer: no"], ["There is no telling"]),
        ("A", (), ["A", "(a)", "A. Pneumonia"], ["A mass", "A or B", "Answer: B", "not A"]),
        ("D", (), ["Answer: **D**", "I looked. The answer is D.", r"\boxed{D}"], ["A", "C, D"]),
        ("E", (), ["Option E"], ["e.g. a mass", "E) or b)", "I doubt the answer is E"]),
        (
            "D",
            OPTIONS,
            ["pneumothorax", "D) Pneumothorax", "It is a pneumothorax", "D, because of the edge"],
            ["Tension pneumothorax", "no pneumothorax", "D. Pneumonia", "pneumothorax or a bulla"],
        ),
        ("Pneumonia", OPTIONS, ["A", "Pneumonia, not pleural effusion"], [", ".join(OPTIONS), "E"]),
        ("B", ("A: Left", "B: Right"), ["right", "B: Right"], ["left", "left or right"]),
        ("B", ("O", "AB", "B", "A"), ["B", "C"], ["AB"]),
        ("A, C", (), ["C and A", "['A', 'C']"], ["A", "C", "A, B, C", "A or C", "A/C"]),
        ("['A', 'C']", OPTIONS, ["a,c", "Pneumonia; tension pneumothorax"], ["Pneumonia"]),
        ("left", (), ["On the left side.", "Left"], ["right", "left or right", "not left"]),
        ("2", (), ["two", "2.0"], ["12", "2.5", "-2", "> 2"]),
        ("2.5 cm", (), ["2.50cm", "2.5 centimetres"], ["25 cm", "2.5 mm"]),
        ("vitamin A", (), ["Vitamin A."], ["vitamin"]),
        ("是", (), ["是。"], ["不是", "否"]),
        ("-", (), ["-"], ["+", "?"]),
    ],
)
def test_replies(truth, choices, right, wrong):
    case = Case("a", answer=truth, choices=choices)
    replies = [truth, *right, *wrong, "", " \n", "Answer:"]
    assert [reply for reply in replies if answer_matches(case, reply)] == [truth, *right]


@pytest.mark.parametrize(
    ("case", "closed"),
    [
        (Case("a", answer="Yes."), True),
        (Case("a", answer="FALSE"), True),
        (Case("a", answer="left", choices=("left", "right")), True),
        (Case("a", answer="left", closed=True), True),
        (Case("a", answer="no", closed=False), False),
        (Case("a", answer="no effusion"), False),
    ],
)
def test_which_questions_are_closed(case, closed):
    assert is_closed(case) is closed


@pytest.mark.parametrize(
    ("reply", "truth", "expected"),
    [
        ("the left lower lobe", "left lobe", 0.8),
        ("lobe lobe lobe", "left lobe", 0.4),
        ("no pneumothorax", "pneumothorax", 0),
        ("without oedema", "no edema", 1),
        ("左肺", "右肺", 0.5),
        ("A", "A", 1),
        ("", "", 0),
    ],
)
def test_token_f1(reply, truth, expected):
    assert token_f1(reply, truth) == pytest.approx(expected)


def test_hedging_on_a_closed_question_earns_no_token_f1():
    assert case_scores(Case("a", answer="yes"), Prediction("yes or no"))["token_f1"] == 0


def test_every_real_vqa_rad_answer_matches_itself_and_never_its_denial(data):
    for item in json.loads((data / "benchmarks/vqa_rad/testset.json").read_text()):
        answer = str(item["answer"])
        case = Case("a", answer=answer, closed=item["answer_type"].strip() == "CLOSED")
        scores = case_scores(case, Prediction(answer))
        assert scores["accuracy"] == scores["token_f1"] == token_f1(answer, answer) == 1
        assert not answer_matches(case, f"not {answer}")


@pytest.mark.parametrize(
    ("caption", "abnormal"),
    [
        ("A meningioma.", True),
        ("No oedema, large mass.", True),
        ("No haemorrhage but an infarct", True),
        ("No shift, and T2 shows a lesion", True),
        ("The ventricles aren't normal", True),
        ("A tumour cannot be excluded", True),
        ("No change in the mass", True),
        ("Normal ventricles. Small cyst.", True),
        ("No enhancement of the lesion", True),
        ("No evidence of the lesion", False),
        ("No mass in the liver or effusion", False),
        ("Normal study", False),
        ("No evidence of any acute oedema, haemorrhage or mass.", False),
        ("The scan does not show a lesion", False),
        ("Effusion is absent; pneumothorax is not seen", False),
        ("Negative for fracture", False),
        ("Axial T1 image", None),
        ("", None),
    ],
)
def test_normal_or_abnormal(caption, abnormal):
    assert is_abnormal(caption) is abnormal
