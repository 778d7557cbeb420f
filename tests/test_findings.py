"""A case and a prediction hold findings, and their boxes and scores follow from those."""

import pickle
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import gaze
from gaze.evaluation.metrics import case_scores
from gaze.runs.run import Run

BOX, OTHER = (1, 2, 30, 40), (5, 5, 9, 9)
PLACED = {"box": BOX, "image": "T1", "plane": "axial", "first_slice": 3, "last_slice": 7}


def test_a_prediction_without_its_findings_has_no_boxes():
    emptied = replace(gaze.Prediction(boxes=[BOX], scores=[0.4]), findings=[])
    assert (emptied.findings, emptied.boxes, emptied.scores) == ((), (), ())


def test_changing_one_part_of_a_prediction_leaves_the_others():
    said = gaze.Prediction(findings=gaze.Case("a", boxes=[PLACED]).findings, scores=[0.3])
    assert (said.scores, said.findings[0].score, said.findings[0].place.slice) == ((0.3,), 0.3, 5)
    assert (
        replace(said, answer="yes").findings == replace(said, boxes=[BOX]).findings == said.findings
    )
    assert replace(said, scores=[0.8]).findings[0].location == said.findings[0].location
    moved = replace(said, boxes=[OTHER])
    assert (moved.boxes, moved.findings[0].place) == ((OTHER,), None)
    assert pickle.loads(pickle.dumps(said)) == said


def test_scores_must_be_as_many_as_the_boxes():
    with pytest.raises(gaze.InputError, match="2 predicted boxes and 1 scores"):
        gaze.Prediction(boxes=[BOX, OTHER], scores=[1])


def test_a_case_tells_no_findings_from_unknown_ones():
    case = gaze.Case("a", boxes=[PLACED, OTHER])
    assert (case.boxes, replace(case, id="b").findings) == ((BOX, OTHER), case.findings)
    assert (replace(case, findings=[]).boxes, replace(case, boxes=[]).boxes) == ((), ())
    assert replace(case, boxes=None).boxes is case.blind().boxes is gaze.Case("a").boxes is None


def test_a_case_is_stored_whole():
    case = gaze.Case("a", ["x.nii", "y.nii"], boxes=[PLACED, OTHER], visits=[0, 30])
    assert gaze.Case.from_json(case.to_json()) == pickle.loads(pickle.dumps(case)) == case
    assert case.blind().visits == ()


def test_a_match_does_not_outlive_the_findings_that_it_was_made_for():
    run = Run.open(Path(__file__).with_name("stored") / "run-3")
    (row,) = run.rows
    assert case_scores(row.case, row.prediction)["lesion_sensitivity"] == 1
    emptied = replace(row.prediction, findings=[])
    assert case_scores(row.case, emptied)["lesion_sensitivity"] == 0


def test_moved_boxes_keep_their_scores_and_scores_can_be_cleared():
    said = gaze.Prediction(boxes=np.array([BOX, OTHER]), scores=np.array([0.2, 0.9]))
    assert replace(said, boxes=[OTHER, BOX]).scores == (0.2, 0.9)
    assert replace(said, boxes=[OTHER]).scores == replace(said, scores=()).scores == ()
