"""Findings and masks are scored against true lesions, at their own place."""

import json
import shutil
from pathlib import Path

import nibabel
import numpy as np
import pytest
from PIL import Image
from scipy import ndimage
from studies import LESION, block, boxing, last_view, save_volume, write_rows, write_study
from support import Scripted, blob

import gaze
from gaze.datasets.own import OwnCases
from gaze.verifiers import Environment

SECOND = (-40, -32), (20, 28), (-20, -12)
TRUE_BOX = {"box": [22, 55, 34, 65], "plane": "axial", "first_slice": 39, "last_slice": 47}


@pytest.fixture(scope="module")
def row(tmp_path_factory):
    return write_study(tmp_path_factory.mktemp("study"))


def values(summary):
    return {name: each["value"] for name, each in summary["metrics"].items()}


def evaluate(tmp_path, row, *script):
    cases = write_rows(tmp_path / "cases.jsonl", row)
    return values(gaze.evaluate_sync(cases, tmp_path / "run", adapter=Scripted(*script)))


def score(tmp_path, rows, *predictions, **options):
    cases, said = (
        write_rows(tmp_path / "c.jsonl", *rows),
        write_rows(tmp_path / "p.jsonl", *predictions),
    )
    return values(gaze.score(cases, predictions=said, benchmark_options=options))


@pytest.mark.parametrize(
    ("place", "least_iou"),
    [
        ({"plane": "axial", "index": 43, "first_slice": 39, "last_slice": 47}, 0.9),
        ({"plane": "coronal", "index": 60, "first_slice": 55, "last_slice": 64}, 0.9),
        ({"plane": "sagittal", "index": 28, "first_slice": 22, "last_slice": 33}, 0.9),
        ({"image": 1, "plane": "axial", "index": 14, "first_slice": 13, "last_slice": 15}, 0.8),
        ({"plane": "axial", "index": 43}, 0.1),
    ],
)
def test_a_box_on_the_lesion_hits_in_any_plane_and_sequence(place, least_iou, row, tmp_path):
    found = evaluate(tmp_path, row, *boxing(**place))
    assert [found[n] for n in ("lesion_sensitivity", "lesion_f1", "false_per_scan")] == [1, 1, 0]
    assert found["box_iou_3d"] > least_iou
    assert not {"dice", "map50"} & found.keys()


@pytest.mark.parametrize("truth", [{}, {"mask": None, "boxes": [TRUE_BOX]}])
def test_the_same_box_on_a_far_slice_is_a_miss_and_a_false_positive(truth, row, tmp_path):
    found = evaluate(tmp_path, row | truth, *boxing(far=10))
    assert [found[n] for n in ("lesion_sensitivity", "box_iou_3d", "false_per_scan")] == [0, 0, 1]
    assert found.get("map50", 0) == 0


@pytest.mark.parametrize(
    "true_box",
    [TRUE_BOX, [22, 55, 39, 34, 65, 48], {"box": [22, 55, 34, 65], "image": "flair", "slice": 43}],
)
def test_a_placed_true_box_is_hit_from_another_plane(true_box, row, tmp_path):
    script = boxing(plane="coronal", index=60, first_slice=55, last_slice=64)
    found = evaluate(tmp_path, row | {"mask": None, "boxes": [true_box]}, *script)
    assert (found["lesion_f1"], found["map50"]) == (1, 1)


@pytest.mark.parametrize("slices", [{}, {"first_slice": 0, "last_slice": 74}])
def test_one_huge_box_does_not_pay(slices, row, tmp_path):
    def everything(request):
        view, pixels = last_view(request)
        box = {"view": view, "box": [0, 0, *pixels.shape[1::-1]]}
        return {"findings": [{"label": "all", "box": box, "confidence": 1, **slices}]}

    found = evaluate(tmp_path, row, boxing()[0], everything)
    assert (found["lesion_f1"], found["box_iou_3d"], found["froc"]) == (0, 0, 0)


@pytest.mark.parametrize(
    "boxes", [[[22, 55, 34, 65]], [{"box": [22, 55, 34, 65], "image": 1}], [TRUE_BOX, [1, 1, 9, 9]]]
)
def test_a_true_box_on_a_volume_is_refused_without_its_slice(boxes, row, tmp_path):
    case = row | {"mask": None, "boxes": boxes}
    with pytest.raises(gaze.InputError, match="p1: a true box on a volume needs its slice"):
        evaluate(tmp_path, case, AssertionError())
    with pytest.raises(gaze.InputError, match="a true box on a volume needs its slice"):
        score(tmp_path, [case], {"id": "p1", "boxes": [TRUE_BOX]})


@pytest.mark.parametrize("name", ["a_siemens_axial.dcm", "c_uih_grid.dcm"])
def test_a_true_box_on_a_mosaic_is_refused_without_its_slice(name, data, tmp_path):
    case = {"id": "p1", "image": str(data / "imaging/reported/mosaic" / name)}
    with pytest.raises(gaze.InputError, match="p1: a true box on a volume needs its slice"):
        evaluate(tmp_path, case | {"boxes": [[1, 1, 9, 9]]}, AssertionError())


def test_a_true_box_that_names_no_image_is_on_the_first(tmp_path):
    for name in ("front.png", "side.png"):
        Image.fromarray(blob()).save(tmp_path / name)
    case = {"id": "a", "images": ["front.png", "side.png"], "boxes": [[6, 4, 20, 30]]}
    said = ({"id": "a", "boxes": [{"box": [6, 4, 20, 30], "image": n}]} for n in (0, 1))
    assert [score(tmp_path, [case], each)["map50"] for each in said] == [1, 0]


def test_a_run_holds_all_that_it_needs(tmp_path):
    row = write_study(tmp_path / "data")
    model = Scripted(*boxing(first_slice=39, last_slice=47))
    cases = write_rows(tmp_path / "data/cases.jsonl", row)
    before = gaze.evaluate_sync(cases, run := tmp_path / "run", adapter=model)
    assert "FLAIR" in str(model.requests[0]["messages"][1])
    assert "truth" not in str(model.requests[0])
    assert gaze.evaluate_sync(cases, run, adapter=Scripted()) == before
    shutil.rmtree(tmp_path / "data")
    shutil.rmtree(run / "report-pages")
    assert json.loads((run / "settings.json").read_text())["version"] == 3
    assert gaze.score(run) == before
    assert gaze.replay(run)["identical"]
    page = next(run.glob("report-pages/*")).read_text("utf-8")
    assert all(f"Lesion 1, FLAIR, {plane}" in page for plane in ("axial", "coronal", "sagittal"))
    assert page.count('class="outline true"') >= 3
    results = run / "results.jsonl"
    results.write_text(results.read_text().replace('"kind":"hit"', '"kind":"false"'))
    assert gaze.replay(run)["difference"]["kind"] == "changed_results"


def test_a_run_is_not_resumed_once_a_mask_has_changed(tmp_path):
    row = write_study(tmp_path)
    evaluate(tmp_path, row, {"findings": []})
    save_volume(Path(row["mask"]), block(*SECOND))
    with pytest.raises(gaze.InputError, match="the cases differ"):
        evaluate(tmp_path, row, {"findings": []})


def test_a_mask_that_is_elsewhere_is_refused_before_any_request(row, tmp_path):
    far = save_volume(tmp_path / "far.nii.gz", block(*LESION), shift=(900, 0, 0))
    with pytest.raises(gaze.InputError, match="case p1"):
        evaluate(tmp_path, row | {"mask": str(far)}, AssertionError())


def test_specks_and_repeats_count_neither_way_and_sizes_are_told_apart(tmp_path):
    speck = block((0, 2), (0, 2), (40, 42))
    row = write_study(
        tmp_path, lesion=lambda *at: block(*LESION)(*at) | block(*SECOND)(*at) | speck(*at)
    )
    boxes = [
        TRUE_BOX,
        TRUE_BOX,
        {"box": [43, 49, 44, 50], "slice": 56},
        {"box": [5, 5, 9, 9], "slice": 3},
    ]
    said = {"id": "p1", "boxes": boxes, "scores": [0.9, 0.8, 0.7, 0.95]}
    found = score(tmp_path, [row], said)
    assert [found[f"lesion_{n}"] for n in ("sensitivity", "precision", "f1")] == [0.5] * 3
    assert (found["lesion_sensitivity_large"], found["lesion_sensitivity_medium"]) == (1, 0)
    assert found["froc"] == pytest.approx(0.5 * 4 / 7)  # its one false box ranks first
    assert found["box_iou_3d"] == pytest.approx(8640 / (8640 + 512))
    assert score(tmp_path, [row], said, min_lesion_ml=0)["lesion_sensitivity"] == pytest.approx(
        2 / 3
    )


def test_a_failure_earns_nothing_and_a_normal_scan_rightly_left_alone_earns_all(row, tmp_path):
    normal = write_study(tmp_path, "p2", lambda x, y, z: x > 999)
    found = score(tmp_path, [row, normal], {"id": "p2", "boxes": []})
    assert (found["lesion_f1"], found["lesion_sensitivity"], found["volume_error"]) == (0.5, 0, 1)
    assert score(tmp_path, [row, normal], {"id": "p1", "boxes": []})["lesion_f1"] == 0


@pytest.mark.parametrize(("label", "warned"), [(7, True), (1, False)])
def test_a_choice_of_labels_that_no_mask_has_is_warned_of(label, warned, row, tmp_path):
    cases = write_rows(tmp_path / "c.jsonl", row | {"mask_labels": [label]})
    said = write_rows(tmp_path / "p.jsonl", {"id": row["id"], "mask": row["mask"]})
    assert ("chosen labels" in str(gaze.score(cases, predictions=said)["warnings"])) == warned


def test_a_data_set_is_scored_only_with_predictions(row):
    with pytest.raises(gaze.InputError, match="give --predictions"):
        gaze.score(Path(row["mask"]).parent)


def test_a_predicted_box_on_a_volume_needs_its_slice(row, tmp_path):
    with pytest.raises(gaze.InputError, match="needs its slice"):
        score(tmp_path, [row], {"id": "p1", "boxes": [[22, 55, 34, 65]]})


def by_the_book(truth, said, spacing):
    """ISLES 2022's scores, and HD95 by distance maps."""
    parts = [ndimage.label(each, np.ones((3, 3, 3))) for each in (truth, said)]
    found = len(np.unique(parts[0][0][said & truth]))
    false = parts[1][1] - len(np.unique(parts[1][0][said & truth]))
    edges = [each & ~ndimage.binary_erosion(each) for each in (truth, said)]
    maps = [ndimage.distance_transform_edt(~each, spacing) for each in edges]
    return {
        "dice": 2 * (truth & said).sum() / (truth.sum() + said.sum()),
        "lesion_f1": found / (found + (false + parts[0][1] - found) / 2),
        "volume_error_ml": abs(int(truth.sum()) - int(said.sum())) * np.prod(spacing) / 1000,
        "hd95_mm": max(np.percentile(maps[n][edges[1 - n]], 95) for n in (0, 1)),
    }


@pytest.mark.parametrize("seed", range(3))
def test_masks_score_as_an_independent_implementation_has_it(seed, tmp_path):
    random, spacing = np.random.default_rng(seed), (1.0, 1.5, 3.0)
    field = ndimage.gaussian_filter(random.normal(size=(2, 40, 36, 20)), (0, 2, 2, 1))
    truth, said = field[0] > 0.13, field[0] + 0.6 * field[1] > 0.15
    for name, voxels in {"scan": field[0] * 999, "truth": truth, "said/a": said}.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        image = nibabel.Nifti1Image(voxels.astype(np.int16), np.diag([*spacing, 1]))
        nibabel.save(image, tmp_path / f"{name}.nii.gz")
    cases = write_rows(
        tmp_path / "c.jsonl", {"id": "a", "image": "scan.nii.gz", "mask": "truth.nii.gz"}
    )
    found = values(
        gaze.score(cases, predictions=tmp_path / "said", benchmark_options={"min_lesion_ml": 0})
    )
    expected = by_the_book(truth, said, spacing)
    assert {name: found[name] for name in expected} == pytest.approx(expected, abs=1e-3)


def test_a_predicted_mask_on_another_grid_is_compared_in_the_patient(row, tmp_path):
    save_volume(tmp_path / "said.nii.gz", block(*LESION), (1.5, 1.5, 3), 0.2)
    found = score(tmp_path, [row], {"id": "p1", "mask": "said.nii.gz"})
    assert (found["dice"] > 0.9, found["hd95_mm"] <= 2, found["lesion_f1"]) == (True, True, 1)


def test_on_single_slices_a_mask_gives_boxes(tmp_path):
    Image.fromarray(blob()).save(tmp_path / "a.png")
    Image.fromarray(((blob() > 99) * 255).astype(np.uint8)).save(tmp_path / "a_mask.png")
    box = {"view": 0, "box": [60, 40, 120, 90]}
    model = Scripted({"findings": [{"label": "a", "box": box, "confidence": 1}]})
    (out := tmp_path / ".runs").mkdir()
    found = values(gaze.evaluate_sync(tmp_path, out / "run", adapter=model))
    assert (found["map50_95"], "lesion_f1" in found) == (1, False)
    said = write_rows(out / "p.jsonl", {"id": "a", "mask": str(tmp_path / "a_mask.png")})
    found = values(gaze.score(tmp_path, predictions=said))
    assert (found["map50_95"], found["dice"]) == (1, 1)


def test_a_plug_in_names_its_images_and_scores_in_millimetres(row, tmp_path):
    class Depth(OwnCases):
        def load(self, data):
            images = [
                gaze.ImageInput(path, label=f"scan {n}") for n, path in enumerate(row["images"])
            ]
            return [gaze.Case("a", images, mask=row["mask"], context={"tasks": ["localization"]})]

        def score(self, case, prediction):
            depths = [finding.extent.mm[2] for finding in prediction.findings]
            return {"depth_error_mm": abs(max(depths, default=0) - 18)}

    model = Scripted(*boxing(first_slice=39, last_slice=50))
    summary = gaze.evaluate_sync(Depth(), tmp_path, adapter=model)
    assert "scan 1" in str(model.requests[0]["messages"][1])
    assert summary["metrics"]["depth_error_mm"]["value"] == 6
    assert summary["metrics"]["depth_error_mm"]["high"] is None  # There is one case.


@pytest.mark.parametrize(
    "metrics", [None, ["lesion_sensitivity", "false_per_scan", "volume_error"]]
)
async def test_lesion_scores_are_rewards(metrics, row, tmp_path):
    environment = Environment.of_benchmark(write_rows(tmp_path / "c.jsonl", row), metrics=metrics)

    async def reward(script):
        attempt, model = await environment.reset(0), Scripted(*script)
        while not attempt.done:
            text, calls, _ = await model.generate_chat(attempt.messages, 1, 0)
            await attempt.step({"content": text, "tool_calls": calls})
        return attempt.reward

    hit, miss = await reward(boxing(first_slice=39, last_slice=47)), await reward(boxing(far=10))
    assert (hit > 0.85, miss < 0.4) == (True, True)
