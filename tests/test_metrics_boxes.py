import csv
import json
from collections import defaultdict

import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from gaze.core.geometry import clip
from gaze.exceptions import InputError
from gaze.scoring.case import Case
from gaze.scoring.metrics import case_scores, metrics_of
from gaze.scoring.prediction import Prediction, Row

HERE, THERE, NOWHERE = (0, 0, 10, 10), (20, 20, 30, 30), (50, 50, 60, 60)


def image(truths, boxes, scores=(), size=None):
    prediction = None if boxes is None else Prediction(boxes=boxes, scores=scores)
    return Row(Case("case", boxes=truths, size=size), prediction)


def values(rows):
    return {name: metric.compute(np.ones(len(rows))) for name, metric in metrics_of(rows).items()}


@pytest.mark.parametrize(
    ("rows", "per_image", "coco"),
    [
        ([image([HERE], [NOWHERE], [0.9]), image([HERE], [HERE], [0.8])], 0.5, 0.2525),
        ([image([HERE, THERE], [HERE])], 0.5455, 0.505),
        ([image([HERE], [HERE] + [NOWHERE] * 9, [0.9] + [0.1] * 9)], 1, 1),
    ],
)
def test_per_image_and_data_set_precision_are_different_things(rows, per_image, coco):
    found = values(rows)
    assert (found["map30"], found["coco_ap30"]) == pytest.approx((per_image, coco), abs=1e-4)


def test_every_box_metric_on_a_worked_example():
    # IoUs are 0.4 and 0.72. At 0.3: hit, miss, hit. At 0.5 to 0.7: miss, miss, hit.
    found = values([image([HERE, THERE], [(20, 20, 30, 27.2), NOWHERE, (0, 0, 10, 4)], [1, 2, 3])])
    assert found == pytest.approx(
        {
            "map30": (6 + 5 * 2 / 3) / 11,
            "map50": 6 / 3 / 11,
            "map50_95": 6 / 3 / 11 / 2,
            "coco_ap30": (51 + 50 * 2 / 3) / 101,
            "coco_ap50": 51 / 3 / 101,
            "hit30": 1,
            "hit50": 1,
            "box_f1": 2 / 5,
            "best_iou": 0.72,
            "tp30": 2,
            "fp30": 1,
            "tp50": 1,
            "fp50": 2,
        }
    )


def test_an_overlap_equal_to_the_threshold_is_a_hit_and_a_box_is_found_once():
    found = values([image([HERE], [(0, 0, 10, 5), HERE])])
    assert (found["map50"], found["tp50"], found["fp50"]) == (1, 1, 1)


def test_boxes_without_scores_rank_in_the_order_given():
    assert values([image([HERE], [NOWHERE, HERE])])["map50"] == 0.5
    assert values([image([HERE], [HERE, NOWHERE])])["map50"] == 1


def test_a_box_that_overflows_the_image_is_not_moved_onto_the_truth():
    row = image([(320, 320, 480, 480)], [(400, 400, 600, 600)], size=(480, 480))
    assert values([row])["hit30"] == 0


def test_scores_must_pair_with_boxes():
    with pytest.raises(InputError, match="2 predicted boxes and 1 scores"):
        values([image([HERE], [HERE, THERE], [0.5])])


def test_fifty_boxes_cost_box_f1_and_not_map():
    scores = case_scores(Case("a", boxes=[HERE]), Prediction(boxes=[HERE] + [NOWHERE] * 49))
    assert (scores["map50"], scores["box_f1"]) == pytest.approx((1, 2 / 51))


@pytest.mark.parametrize(("boxes", "expected"), [([], 1), ([HERE], 0), (None, 0)])
def test_on_a_normal_image_only_answering_with_no_boxes_scores(boxes, expected):
    row = image([], boxes)
    assert set(case_scores(row.case, row.prediction).values()) == {expected}
    assert "coco_ap30" not in values([row])


def test_a_failure_on_a_normal_image_lowers_coco_ap():
    assert values([image([HERE], [HERE]), image([], [])])["coco_ap30"] == 1
    assert values([image([HERE], [HERE]), image([], None)])["coco_ap30"] == pytest.approx(51 / 101)


def test_the_blind_box_needs_every_size_and_ignores_the_prediction():
    rows = [image([(10, 5, 30, 15)], None, size=(40, 20)), image([HERE], [HERE], size=(40, 40))]
    found = values(rows)
    assert [found[f"blind_{name}"] for name in ("map30", "map50", "hit30", "hit50")] == [0.5] * 4
    assert found["blind_coco_ap30"] == pytest.approx(51 / 101)
    assert not [name for name in values([*rows, image([HERE], [])]) if "blind" in name]


@pytest.mark.parametrize("clipped", [False, True])
def test_the_blind_box_on_real_nova_boxes(data, clipped):
    truths = defaultdict(list)
    with (data / "benchmarks/nova_slice/bboxes_gold.csv").open() as file:
        for line in csv.DictReader(file):
            x, y, width, height = (float(line[key]) for key in ("x", "y", "width", "height"))
            box = (x, y, x + width, y + height)
            truths[line["filename"]].append(clip(box, (480, 480)) if clipped else box)
    found = values([image(truths[name], [], size=(480, 480)) for name in sorted(truths)])
    assert len(truths) == 51
    assert found["blind_map30"] == pytest.approx(0.262, abs=5e-4)
    assert found["blind_coco_ap30"] == pytest.approx(0.081, abs=5e-4)


def test_the_hits_of_a_real_gemini_run(data):
    run = json.loads((data / "benchmarks/nova_scores/nova_zeroshot_gemini20flash.json").read_text())
    flags = [result["hit_30"] for result in run["detailed_results"]]
    found = values([image([HERE], [HERE if hit else NOWHERE]) for hit in flags])
    assert (found["map30"], found["hit30"]) == pytest.approx((0.181, 0.181), abs=5e-4)
    assert found["coco_ap30"] == pytest.approx(0.047, abs=5e-4)


def pycocotools_ap(rows, threshold):
    def annotation(index, box):
        x, y, width, height = box[0], box[1], box[2] - box[0], box[3] - box[1]
        place = {"bbox": [x, y, width, height], "area": width * height}
        return {"image_id": index, "category_id": 1, "iscrowd": 0, **place}

    truths = [annotation(n, box) for n, row in enumerate(rows) for box in row.case.boxes]
    gold = COCO()
    gold.dataset = {
        "info": {},
        "images": [{"id": n} for n in range(len(rows))],
        "categories": [{"id": 1}],
        "annotations": [truth | {"id": n} for n, truth in enumerate(truths, 1)],
    }
    gold.createIndex()
    predicted = [
        annotation(n, box) | {"score": score}
        for n, row in enumerate(rows)
        for box, score in zip(row.prediction.boxes, row.prediction.scores, strict=True)
    ]
    judge = COCOeval(gold, gold.loadRes(predicted), "bbox")
    judge.params.iouThrs, judge.params.maxDets = np.array([threshold]), [100]
    judge.params.areaRng = judge.params.areaRng[:1]
    judge.evaluate()
    judge.accumulate()
    return judge.eval["precision"].mean()


@pytest.mark.parametrize("seed", range(8))
def test_coco_ap_equals_pycocotools_with_ties_weights_and_over_100_boxes(seed):
    random = np.random.default_rng(seed)

    def boxes(count):
        corners = random.integers(0, 5, (count, 2))
        return np.hstack([corners, corners + random.integers(2, 6, (count, 2))]).tolist()

    rows = [
        image(boxes(random.integers(0, 4)), boxes(n), (random.integers(0, 4, n) / 4).tolist())
        for n in random.integers(0, 6, 20)
    ]
    late = [NOWHERE] * 99 + [HERE, THERE]
    rows.insert(seed, image([HERE, THERE], late, [0.25] * 101))
    if seed % 2:
        untied = [random.random(len(row.prediction.boxes)).tolist() for row in rows]
        pairs = zip(rows, untied, strict=True)
        rows = [image(row.case.boxes, row.prediction.boxes, scores) for row, scores in pairs]
    metrics = metrics_of(rows)
    for weights in (np.ones(len(rows), int), random.integers(0, 4, len(rows))):
        repeated = [row for row, weight in zip(rows, weights, strict=True) for _ in range(weight)]
        for name, threshold in (("coco_ap30", 0.3), ("coco_ap50", 0.5)):
            expected = pycocotools_ap(repeated, threshold)
            assert metrics[name].compute(weights.astype(float)) == pytest.approx(expected, abs=1e-9)
