"""Captions, diagnoses and closed replies take their cues of negation from one table."""

import pytest

from gaze.scoring.case import Case
from gaze.scoring.metrics import answer_matches, diagnosis_matches
from gaze.scoring.text.caption_terms import is_abnormal
from gaze.scoring.text.tables import phrases_in, read_table

TABLE = read_table("negation")
QUESTION = Case("1", answer="glioma", choices=["glioma", "abscess"])


def shared_cues(meaning):
    rows = TABLE[meaning].items()
    return [c for readers, cues in rows if "prose diagnosis" in readers for c in phrases_in(cues)]


@pytest.mark.parametrize(
    "text",
    [
        *(f"{cue} glioma" for cue in shared_cues("denies")),
        *(f"glioma {cue}" for cue in shared_cues("denies_previous")),
        *(f"glioma is {cue}" for cue in shared_cues("denies_when_last")),
    ],
)
def test_a_shared_cue_denies_in_every_kind_of_text(text):
    assert is_abnormal(text) is False
    assert not diagnosis_matches(text, "glioma")
    assert not answer_matches(QUESTION, text)


@pytest.mark.parametrize("cue", shared_cues("leaves_open"))
def test_what_is_not_excluded_is_a_finding_but_no_diagnosis(cue):
    assert is_abnormal(f"glioma {cue}")
    assert not diagnosis_matches(f"glioma {cue}", "glioma")


def test_every_row_names_readers_that_exist():
    keys = [key for meaning, rows in TABLE.items() if meaning != "patterns" for key in rows]
    assert set(" ".join(keys).split()) == {"prose", "diagnosis", "option", "marker"}
