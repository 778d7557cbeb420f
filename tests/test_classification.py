"""Classification, checked against scikit-learn. Every case and reply is made up."""

import json

import numpy as np
import pytest
from benchmark_folders import write_csv, write_lines
from sklearn import metrics as sk
from support import serve

import gaze
from gaze.datasets import find_benchmark
from gaze.scoring.case import Case
from gaze.scoring.metrics import metrics_of
from gaze.scoring.prediction import Prediction, Row

LABELS = ("Edema", "Effusion", "Mass")
KINDS = ("auroc", "auprc", "sensitivity", "specificity", "f1")


def values(rows, weights=None):
    weights = np.ones(len(rows)) if weights is None else weights
    return {name: metric.compute(weights) for name, metric in metrics_of(rows).items()}


def expected(true, stated, called, weights):
    return {
        "auroc": sk.roc_auc_score(true, stated, sample_weight=weights),
        "auprc": sk.average_precision_score(true, stated, sample_weight=weights),
        "sensitivity": sk.recall_score(true, called, sample_weight=weights),
        "specificity": sk.recall_score(true, called, pos_label=0, sample_weight=weights),
        "f1": sk.f1_score(true, called, sample_weight=weights),
    }


def scored(folder, cases, predictions, **options):
    cases, said = write_csv(folder / "c.csv", cases), write_csv(folder / "p.csv", predictions)
    summary = gaze.score(cases, predictions=said, benchmark_options=options)
    return summary, {name: each["value"] for name, each in summary["metrics"].items()}


@pytest.mark.parametrize("digits", [1, 6])
def test_each_label_and_the_mean_equal_scikit_learn_under_any_weights(digits):
    random = np.random.default_rng(digits)
    true, known = random.random((2, 80, 3)) < [[[0.3]], [[0.9]]]
    stated = (0.3 * true + 0.7 * random.random((80, 3))).round(digits)
    rows = [
        Row(
            Case(
                n, classes=LABELS, present={LABELS[k]: true[n, k] for k in range(3) if known[n, k]}
            ),
            Prediction(probabilities=dict(zip(LABELS, stated[n], strict=True))),
        )
        for n in range(80)
    ]
    for weights in (np.ones(80), random.integers(4, size=80).astype(float)):
        found = values(rows, weights)
        each = [
            expected(true[at, k], stated[at, k], stated[at, k] >= 0.5, weights[at])
            for k, at in enumerate(known.T)
        ]
        for kind in KINDS:
            own = [one[kind] for one in each]
            assert [found[f"{kind}:{label}"] for label in LABELS] == pytest.approx(own)
            assert found[kind] == pytest.approx(np.mean(own))
        spread = np.repeat(weights[:, None], 3, 1)[known]
        micro = sk.f1_score(true[known], stated[known] >= 0.5, sample_weight=spread)
        assert found["micro_f1"] == pytest.approx(micro)


def test_yes_or_no_with_a_confidence_equals_scikit_learn(tmp_path):
    random = np.random.default_rng(0)
    true, said = random.random((2, 40)) < 0.5
    tenths = random.integers(3, 11, 40)
    cases = [{"id": n, "question": "Ill?", "answer": "yes" if true[n] else "no"} for n in range(40)]
    replies = [{"id": n, "answer": "Yes." if said[n] else "No"} for n in range(40)]
    sure = [row | {"confidence": tenths[n] / 10} for n, row in enumerate(replies)]
    summary, found = scored(tmp_path, cases, sure)
    right = expected(true, np.where(said, tenths, 10 - tenths), said, None)
    assert {kind: found[kind] for kind in KINDS} == pytest.approx(right)
    matrix = sk.confusion_matrix(true, said, labels=[True, False])
    assert summary["confusion_matrix"]["counts"] == matrix.tolist()
    assert scored(tmp_path, cases, replies)[1].keys() & KINDS == {
        "sensitivity",
        "specificity",
        "f1",
    }


def test_one_diagnosis_a_case_is_called_by_the_highest_probability(tmp_path):
    random = np.random.default_rng(1)
    true, stated = random.integers(3, size=40), random.dirichlet([1, 1, 1], 40)
    cases = [{"id": n, "history": "Ill.", "diagnosis": LABELS[true[n]]} for n in range(40)]
    rows = [{"id": n, **{f"p_{LABELS[k]}": stated[n, k] for k in range(3)}} for n in range(40)]
    summary, found = scored(tmp_path, cases, rows)
    assert found["auroc"] == pytest.approx(sk.roc_auc_score(true, stated, multi_class="ovr"))
    assert found["f1"] == pytest.approx(sk.f1_score(true, stated.argmax(1), average="macro"))
    assert found["top1"] == pytest.approx(sk.accuracy_score(true, stated.argmax(1)))
    matrix = sk.confusion_matrix(true, stated.argmax(1))
    assert summary["confusion_matrix"]["counts"] == matrix.tolist()
    named = [{"id": n, "diagnosis": LABELS[k].lower()} for n, k in enumerate(stated.argmax(1))]
    again, _ = scored(tmp_path, cases, named, task="classification")
    assert again["confusion_matrix"] == summary["confusion_matrix"]


@pytest.mark.parametrize("write", [lambda names: "|".join(names) or "[]", json.dumps, repr])
@pytest.mark.parametrize("column", ["diagnosis", "diagnoses", "probabilities"])
def test_perfect_predictions_of_several_labels_score_perfectly(write, column, tmp_path):
    truths = [["Edema", "Effusion"], ["Mass"], [], ["Effusion"]]
    cases = [{"id": n, "history": "Ill.", "diagnosis": write(t)} for n, t in enumerate(truths)]
    said = [write(names[::-1]) for names in truths]
    if column == "probabilities":
        said = [json.dumps({k.lower(): 0.1 + 0.8 * (k in t) for k in LABELS}) for t in truths]
    summary, found = scored(tmp_path, cases, [{"id": n, column: s} for n, s in enumerate(said)])
    assert set(found.values()) == {1}
    assert {"f1", "f1:Edema", "label_f1", "top1"} <= found.keys()
    assert ("auroc" in found) == (column == "probabilities")
    assert summary["confusion_matrix"]["by_label"]["Effusion"] == {
        "tp": 2,
        "fn": 0,
        "fp": 0,
        "tn": 2,
    }
    assert summary["metrics"]["f1:Edema"]["low"] == 0  # one positive proves nothing


def test_a_failure_or_a_missing_probability_is_wrong_whatever_the_truth():
    cases = [Case(n, classes=["a", "b"], present={"a": n < 2, "b": n >= 2}) for n in range(4)]
    failed = values([Row(case, None) for case in cases])
    assert {name for name, value in failed.items() if value != 0} == {"ece", "brier"}
    said = [None, {"a": 1, "b": 0}, {"a": 0, "b": 1}, {"b": 1}]
    rows = [Row(c, s and Prediction(probabilities=s)) for c, s in zip(cases, said, strict=True)]
    assert [values(rows)[f"{kind}:a"] for kind in KINDS] == [0.25, 0.25, 0.5, 0.5, 0.5]


@pytest.mark.parametrize(
    ("uncertain", "edema"),
    [("ignore", {}), ("positive", {"Edema": True}), ("negative", {"Edema": False})],
)
def test_chexperts_columns(uncertain, edema, tmp_path):
    row = {"id": 1, "history": "Ill.", "Sex": "F", "No Finding": "", "Edema": -1.0}
    file = write_csv(tmp_path / "c.csv", [row | {"Pleural Effusion": 1.0, "Fracture": 0.0}])
    benchmark, _ = find_benchmark(file, uncertain=uncertain)
    (case,) = benchmark.load(file)
    assert (
        case.present == {"No Finding": False, "Pleural Effusion": True, "Fracture": False} | edema
    )
    assert (case.columns, case.blind().columns, case.blind().present) == ({"sex": "F"}, None, None)
    assert find_benchmark(file, label_columns="Fracture")[0].load(file)[0].classes == ("Fracture",)
    with pytest.raises(gaze.InputError, match=r"row 2.*edema must be 1, 0, -1"):
        benchmark.load(write_csv(file, [row | {"Edema": 2}]))


def test_bad_probabilities_and_too_many_labels_are_refused(tmp_path):
    cases = [{"id": 1, "history": "Ill.", "diagnosis": "Edema|Mass"}]
    with pytest.raises(gaze.InputError, match="probability of Edema is 85, not 0 to 1"):
        scored(tmp_path, cases, [{"id": 1, "Edema": 85}])
    with pytest.raises(gaze.InputError, match="probabilities must be an object"):
        scored(tmp_path, cases, [{"id": 1, "probabilities": "[0.1, 0.2]"}])
    with pytest.raises(gaze.InputError, match="1 to 200 labels"):
        scored(tmp_path, [cases[0] | {"diagnosis": "|".join(map(str, range(201)))}], [{"id": 1}])


@pytest.mark.parametrize(
    ("arm", "reply"),
    [
        ("structured", {"probabilities": {"Edema": 0.9, "<b>Mass": 0.2}}),
        ("plain", "probabilities: Edema: 90%; <b>Mass: 0.2"),
    ],
)
def test_a_model_is_asked_for_each_label_and_its_run_replays(arm, reply, tmp_path):
    truths = [["Edema"], ["Edema", "<b>Mass"], []]
    rows = [{"id": n, "history": "Ill.", "diagnosis": each} for n, each in enumerate(truths)]
    file, run = write_lines(tmp_path / "c.jsonl", rows), tmp_path / "run"
    with serve(reply) as server:
        summary = gaze.evaluate_sync(file, run, model="m", base_url=server.url, arm=arm)
    assert len({json.dumps(request["messages"]) for request in server.requests}) == 1
    assert summary["confusion_matrix"]["by_label"] == {
        "<b>Mass": {"tp": 0, "fn": 1, "fp": 0, "tn": 2},
        "Edema": {"tp": 2, "fn": 0, "fp": 1, "tn": 0},
    }
    assert summary["metrics"]["auroc"]["value"] == 0.5
    assert gaze.replay(run)["identical"]
    page = (run / "report.html").read_text()
    assert ("&lt;b&gt;Mass" in page, "<b>Mass" in page) == (True, False)
