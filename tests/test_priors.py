"""A model is told which visit is which, and reads the newest."""

import json

import numpy as np
import pytest
from bodies import body_study
from dicoms import write_dicom
from PIL import Image
from support import Call, Scripted, blob, decode, run_gaze, serve, text_in

import gaze


def told(images, **options):
    """All that the first request says, and each image's role and day."""
    model = Scripted({})
    start = gaze.analyze_sync(images, adapter=model, **options).trace.record.start
    return text_in(model.requests[0]["messages"][1]), [(i.role, i.day) for i in start.images]


def film(path, date=None, uid=None, value=0):
    pixels = (blob()[:64, :64] // 2 + value).astype(np.uint16)
    tags = {
        "Modality": "CR",
        "StudyInstanceUID": uid or f"1.{date}",
        "SeriesInstanceUID": f"2.{value}",
    }
    return write_dicom(path, pixels, **tags, **({"StudyDate": date} if date else {}))


def pictures(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(exist_ok=True)
        Image.fromarray(blob(64, 64, (10, 10, 30, 30))).save(folder / name)
    return [folder / name for name in names]


def test_a_folder_of_studies_is_read_at_its_newest_and_gives_days_but_no_date(tmp_path):
    for name, date in (("a", "20240701"), ("b", "20240101")):
        body_study(tmp_path / "patient" / name, date)
    model = Scripted(Call("look"), {})
    result = gaze.analyze_sync(tmp_path / "patient", adapter=model, toolset="viewer")
    images = result.trace.record.start.images
    current = [each.role for each in images].index("current")
    assert result.turns[1].tool_results[0].pictures[0].panels[0].grid.image == current
    said = json.dumps([text_in(each) for each in model.requests[-1]["messages"]])
    assert f"The current visit, which you are to read, is image {current}." in said
    assert "(prior, 182 days earlier)" in said
    assert "2024" not in said
    assert not any(
        b"20240" + day in line for line in result.trace.lines for day in (b"701", b"101")
    )


@pytest.mark.parametrize(
    ("visits", "expected"),
    [
        ((180, 0), [("current", 180), ("prior", 0)]),
        (("20240301", "2024-01-01"), [("current", 60), ("prior", 0)]),
        (("ses-20240301", "ses-20240101"), [("current", 60), ("prior", 0)]),
        ((2, 1), [("current", None), ("prior", None)]),
        (("Follow-up", "Baseline"), [("current", None), ("prior", None)]),
        (("ses-post", "ses-pre"), [("current", None), ("prior", None)]),
        (("week 12", "week 2"), [("current", None), ("prior", None)]),
        (("week2", "month1"), [("prior", None), ("current", None)]),
        (("20 Jan 2023", "5 Jan 2024"), [("prior", None), ("current", None)]),
        (("Q4 2023", "Q1 2024"), [("prior", None), ("current", None)]),
        (("day-7", "day1"), [("prior", None), ("current", None)]),
        (("1.25y", "1.5y"), [("prior", None), ("current", None)]),
        (("post", "6months"), [("prior", None), ("current", None)]),
        ((2024, 2023), [("current", None), ("prior", None)]),
        (("ses-postop", "ses-6mo"), [(None, None), (None, None)]),
        (("ses-b", "ses-a"), [(None, None), (None, None)]),
    ],
)
def test_visits_are_ordered_by_what_their_names_say(visits, expected, tmp_path):
    paths = pictures(tmp_path, "a.png", "b.png")
    images = [gaze.ImageInput(path, visit=each) for path, each in zip(paths, visits, strict=True)]
    assert told(images)[1] == expected


def test_studies_with_one_date_are_given_no_order_unless_one_is_named_the_prior(tmp_path):
    one, other = (film(tmp_path / f"{n}.dcm", "19000101", f"1.{n}", n) for n in (1, 2))
    text, roles = told([one, other])
    assert ("nothing says which came first" in text, roles) == (True, [(None, None)] * 2)
    assert told(one, prior=other)[1] == [("current", None), ("prior", None)]
    assert told(one, prior=other, prior_days=30)[1] == [("current", 30), ("prior", 0)]


def test_studies_of_one_day_are_one_visit(tmp_path):
    dates = "20240301", "20240301", "20240101", "20230101"
    scans = [film(tmp_path / f"{n}.dcm", date, f"1.{n}", n) for n, date in enumerate(dates)]
    expected = [("current", 425), ("current", 425), ("prior", 365), ("prior", 0)]
    assert told(scans)[1] == told(scans[:2], prior=scans[2:])[1] == expected


@pytest.mark.parametrize("days", [None, 5, 60])
def test_a_prior_that_is_dated_after_the_scan_is_refused(days, tmp_path):
    old, new = film(tmp_path / "a.dcm", "20240101"), film(tmp_path / "b.dcm", "20240301", value=1)
    assert told(new, prior=old, prior_days=days)[1] == [("current", days or 60), ("prior", 0)]
    with pytest.raises(gaze.InputError, match="Swap them"):
        told(old, prior=new, prior_days=days)


@pytest.mark.parametrize("visits", [(0, 60), (1, 2), (2023, 2024), ("2020-01-01", "2020-03-01")])
def test_visits_whose_days_contradict_the_files_dates_are_refused(visits, tmp_path):
    old, new = film(tmp_path / "a.dcm", "20240101"), film(tmp_path / "b.dcm", "20240301", value=1)

    def at_visits(*paths):
        return [gaze.ImageInput(path, visit=each) for path, each in zip(paths, visits, strict=True)]

    assert [role for role, _ in told(at_visits(old, new))[1]] == ["prior", "current"]
    with pytest.raises(gaze.InputError, match="Swap them"):
        told(at_visits(new, old))


def test_an_anonymisers_date_of_1900_contradicts_no_order(tmp_path):
    old, new = film(tmp_path / "a.dcm", "20240101"), film(tmp_path / "b.dcm", "19000101", value=1)
    assert told(new, prior=old, prior_days=60)[1] == [("current", 60), ("prior", 0)]


@pytest.mark.parametrize("sessions", [("01", "02"), ("20240101", "20240301"), ("pre", "post")])
@pytest.mark.parametrize("days", [None, 60])
def test_a_prior_of_a_later_session_is_refused(sessions, days, tmp_path):
    old, new = pictures(tmp_path, *(f"ses-{each}/scan.png" for each in sessions))
    assert [role for role, _ in told(new, prior=old, prior_days=days)[1]] == ["current", "prior"]
    with pytest.raises(gaze.InputError, match="Swap them"):
        told(old, prior=new, prior_days=days)


@pytest.mark.parametrize("sessions", [("15122019", "03062020"), ("94211", "10233"), ("7T", "3T")])
def test_sessions_that_give_no_order_leave_it_to_the_days(sessions, tmp_path):
    old, new = pictures(tmp_path, *(f"ses-{each}/scan.png" for each in sessions))
    assert told(new, prior=old, prior_days=170)[1] == [("current", 170), ("prior", 0)]


def test_two_dated_priors_are_not_made_one_visit(tmp_path):
    dates = "20240301", "20240101", "20230101"
    new, *old = (film(tmp_path / f"{n}.dcm", date, value=n) for n, date in enumerate(dates))
    with pytest.raises(gaze.InputError, match="as one visit"):
        told(new, prior=old, prior_days=60)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"prior_days": 3}, "no prior"),
        ({"prior": "a.png", "prior_days": -3}, "above 0"),
        ({"prior": "a.png", "images": None}, "needs a current scan"),
    ],
)
def test_a_prior_that_makes_no_sense_is_refused(options, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(gaze.InputError, match=message):
        told(**{"images": pictures(tmp_path, "a.png")} | options)


def test_two_films_are_shown_side_by_side_with_the_prior_first(tmp_path):
    new, old = pictures(tmp_path, "new.png", "old.png")
    model = Scripted(Call("look", minus=1), {})
    options = {"prior": old, "prior_days": 7, "image_labels": ["PA"], "toolset": "viewer"}
    result = gaze.analyze_sync(new, adapter=model, **options)
    both = result.trace.record.views[2]
    assert [panel.grid.image for panel in both.panels] == [1, 0]
    assert both.label.startswith("image 1 (prior, 7 days earlier)")
    assert "image 0 PA (current)" in both.label
    assert decode(both.image.data).shape[1] > decode(both.image.data).shape[0]
    assert "not aligned" in result.turns[1].tool_results[0].error
    assert gaze.replay(result.trace)["rendered"] == 1


def test_the_command_takes_a_prior(tmp_path):
    pictures(tmp_path, "new.png", "old.png")
    with serve({}) as server:
        flags = "--prior", "old.png", "--prior-days", "90", "--max-turns", "1"
        run_gaze(
            "analyze", "new.png", *flags, "--model", "m", "--base-url", server.url, cwd=tmp_path
        )
    assert "image 1 (prior, 90 days earlier)" in text_in(server.requests[0]["messages"][1])
