"""`score` makes runs: of a vote, of another system's predictions, and with corrected truth."""

import json
import shutil
from pathlib import Path

import pytest
from oracles import better_with_tools, report, write_cases
from studies import LESION, block, boxing, save_volume, write_rows, write_study
from support import Scripted, run_gaze, turn_of

import gaze
from gaze.runs.run import Run

HIT, NEAR, ELSEWHERE = [60, 40, 120, 90], [64, 42, 124, 92], [200, 120, 260, 170]
OTHER_LESION = (-44, -20), (10, 30), (-24, -6)


def values(summary):
    return {name: each["value"] for name, each in summary["metrics"].items()}


def repeated(cases, out, *scripts, start=gaze.evaluate_sync, **options):
    """A run of one case, with a repeat for each script."""
    waiting, playing = iter(scripts), []

    def play(request):
        if (turn := turn_of(request)) == 0:
            playing[:] = script if isinstance(script := next(waiting), tuple) else [script]
        step = playing[min(turn, len(playing) - 1)]
        return step(request) if callable(step) else step

    options = {"temperature": 0.7, "repeats": len(scripts), "concurrency": 1, **options}
    return start(cases, out, adapter=Scripted(play), **options)


def voted(tmp_path, cases, *scripts, **options):
    repeated(cases, tmp_path / "run", *scripts, **options)
    summary = gaze.score(tmp_path / "run", vote=True, out=tmp_path / "vote")
    return summary, Run.open(tmp_path / "vote").rows[0].prediction


def stands_alone(run, other, tmp_path):
    """Everything that takes a run takes this one."""
    before = json.loads((run / "summary.json").read_text())
    assert values(gaze.score(run)) == values(before)
    assert gaze.replay(run)["identical"]
    assert (Run.open(run).stored.version, (run / "report.html").is_file()) == (3, True)
    gaze.write_report(other, run, out=tmp_path / "both.html")
    for name in ("out.csv", "out.json"):
        assert gaze.export(run, tmp_path / name)["exported"] == before["cases"]
    return gaze.compare(other, run)["runs"][0]


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    return write_study(tmp_path_factory.mktemp("study"))


def test_a_vote_keeps_what_most_repeats_say_with_their_agreement(tmp_path):
    answers = report("meningioma", 0, ELSEWHERE), report("GBM", 0, HIT)
    answers += report("glioblastoma", 0, NEAR), "no JSON"
    summary, said = voted(tmp_path, write_cases(tmp_path, 1), *answers)
    assert (list(said.diagnoses), said.confidence) == (["GBM", "meningioma"], 0.5)
    assert [(list(each.box), each.score) for each in said.findings] == [(HIT, 0.5)]
    spent = Run.open(tmp_path / "run").summary["usage"]
    assert (summary["cases"], summary["votes"], summary["usage"]) == (1, 4, spent)
    assert summary["warnings"] == []
    comparison = stands_alone(tmp_path / "vote", tmp_path / "run", tmp_path)
    assert comparison["metrics"]["map50"]["difference"] == 1
    assert "votes was unset, and is now 4" in comparison["changes"]


@pytest.mark.parametrize(
    ("names", "winner", "share"),
    [
        (["glioma", "glioblastoma", "GBM"], "glioblastoma", 2 / 3),
        (["meningioma", "left frontal glioblastoma", "glioblastoma"], "glioblastoma", 2 / 3),
        (["abscess", "no abscess", "meningioma"], "abscess", 1 / 3),
    ],
)
def test_diagnoses_are_counted_by_the_matcher(names, winner, share, tmp_path):
    _, said = voted(tmp_path, write_cases(tmp_path, 1), *(report(n, 0, HIT) for n in names))
    assert (said.diagnoses[0], said.confidence) == (winner, share)


def test_answers_are_voted_on_and_temperature_0_is_warned_of(tmp_path, caplog):
    cases = write_rows(tmp_path / "c.jsonl", {"id": 1, "question": "Is it?", "answer": "yes"})
    answers = ({"answer": each, "confidence": 1} for each in ("no", "Yes.", "yes"))
    summary, said = voted(tmp_path, cases, *answers, temperature=0)
    assert (values(summary)["accuracy"], said.confidence) == (1, 2 / 3)
    told = caplog.text, Run.open(tmp_path / "run").summary["warnings"][-1], summary["warnings"][0]
    assert all("temperature 0" in each for each in told)


def test_the_fields_of_a_users_schema_are_voted_on(tmp_path):
    answers = ({"side": side, "mm": mm} for side, mm in (("left", 90), ("right", 11), ("right", 9)))
    options = {"start": gaze.batch_sync, "schema": {"type": "object"}}
    _, said = voted(tmp_path, write_cases(tmp_path, 1), *answers, **options)
    assert said.raw == {"side": "right", "mm": 11, "confidence": 2 / 3}


def test_findings_in_a_volume_agree_across_planes_but_not_across_distant_slices(study, tmp_path):
    scripts = boxing(far=10), boxing(first_slice=39, last_slice=47)
    scripts += boxing(plane="coronal", index=60), boxing(index=41)
    summary, said = voted(tmp_path, write_rows(tmp_path / "c.jsonl", study), *scripts)
    assert [each.score for each in said.findings] == [0.75]
    assert (values(summary)["lesion_sensitivity"], values(summary)["false_per_scan"]) == (1, 0)
    assert gaze.replay(tmp_path / "vote")["identical"]


def test_masks_and_a_model_land_in_one_table_and_need_no_file_again(tmp_path):
    data = tmp_path / "data"
    cases = write_rows(tmp_path / "c.jsonl", write_study(data))
    save_volume(data / "nnunet/p1.nii.gz", block((20, 32), *LESION[1:]))
    gaze.evaluate_sync(cases, tmp_path / "model", adapter=Scripted(*boxing(far=10)))
    summary = gaze.score(cases, predictions=data / "nnunet", out=tmp_path / "net")
    assert values(summary) == values(gaze.score(cases, predictions=data / "nnunet"))
    assert (summary["model"], values(summary)["dice"]) == ("nnunet", pytest.approx(2 / 3, abs=1e-4))
    shutil.rmtree(data / "nnunet")
    again = gaze.score(cases, predictions=tmp_path / "net/results.jsonl")
    assert values(again) == values(summary)
    save_volume(data / "p1_truth.nii.gz", block((20, 32), *LESION[1:]))
    assert values(gaze.score(tmp_path / "net", truth=cases, out=tmp_path / "net2"))["dice"] == 1
    shutil.rmtree(data)
    comparison = stands_alone(tmp_path / "net", tmp_path / "model", tmp_path)
    assert comparison["metrics"]["lesion_sensitivity"]["difference"] == 1


def test_a_readers_file_becomes_a_run_whose_edits_are_found(tmp_path):
    (data := tmp_path / "data").mkdir()
    cases, model, reader = write_cases(data, 3), tmp_path / "model", tmp_path / "reader"
    gaze.evaluate_sync(cases, model, adapter=Scripted(better_with_tools))
    first = next(Run.open(model).cases()).id
    (file := data / "resident.csv").write_text(f'id,diagnosis,boxes\n{first},chordoma,"[{HIT}]"\n')
    done = run_gaze("score", cases, "--predictions", file, "--out", reader)
    assert (done.returncode, "resident" in done.stdout) == (0, True), done.stderr
    assert gaze.score(cases, predictions=file, out=reader)["failures"] == {"no_prediction": 2}
    with pytest.raises(gaze.InputError, match="holds another run"):
        gaze.score(cases, predictions=file, out=model)
    with pytest.raises(gaze.InputError, match="cannot be resumed"):
        gaze.evaluate_sync(cases, reader, adapter=Scripted())
    shutil.rmtree(data)
    comparison = stands_alone(reader, model, tmp_path)
    assert comparison["metrics"]["top1"]["difference"] == pytest.approx(-2 / 3)
    assert [change.split()[0] for change in comparison["changes"]] == ["model", "arm"]
    with pytest.raises(gaze.InputError, match="trace"):
        gaze.export(reader, tmp_path / "chat.jsonl")
    for name in ("results.jsonl", "predictions.jsonl"):
        text = (reader / name).read_text()
        (reader / name).write_text(text.replace('"diagnosis":"chordoma"', '"diagnosis":"x"'))
        assert not gaze.replay(reader)["identical"]
        (reader / name).write_text(text)


def test_results_are_predictions_that_keep_their_places_and_repeats(study, tmp_path):
    cases = write_rows(tmp_path / "c.jsonl", study)
    summary = repeated(cases, tmp_path / "run", boxing(plane="coronal", index=60), boxing(far=10))
    copy = shutil.copy(tmp_path / "run/results.jsonl", tmp_path / "sent.jsonl")
    for file, out in ((copy, tmp_path / "again"), (tmp_path / "run/results.jsonl", None)):
        assert values(gaze.score(cases, predictions=file, out=out)) == values(summary)
    assert values(summary)["lesion_sensitivity"] == 0.5
    assert Run.open(tmp_path / "again").rows[0].prediction.findings[0].place.plane == "coronal"


def test_corrected_labels_make_a_new_run_and_list_what_changed(tmp_path):
    cases, run = write_cases(tmp_path, 3), tmp_path / "run"
    before = gaze.evaluate_sync(cases, run, adapter=Scripted(better_with_tools))
    ids = [case.id for case in Run.open(run).cases()]
    fixes = write_rows(tmp_path / "fixes.jsonl", {"id": ids[2], "diagnosis": "abscess"})
    done = run_gaze("score", run, "--truth", fixes, "--out", tmp_path / "fixed")
    assert f'{ids[2]}: diagnosis "glioma" -> "abscess"; top1 1.000 -> 0.000' in done.stdout, (
        done.stderr
    )
    assert "2 case(s) are not in the new truth" in done.stderr
    changes = json.loads((tmp_path / "fixed/truth_changes.json").read_text())
    assert [case["id"] for case in changes["cases"]] == [ids[2]]
    assert changes["metrics"]["top1"] == {"before": 1, "after": pytest.approx(2 / 3)}
    assert "map50" not in changes["metrics"]
    assert values(gaze.score(run)) == values(before)
    shutil.rmtree(run)
    assert gaze.replay(tmp_path / "fixed")["rendered"] == 3
    assert gaze.replay(tmp_path / "fixed")["identical"]


def test_a_batch_is_scored_once_it_has_masks_and_again_with_new_ones(study, tmp_path):
    cases = write_rows(tmp_path / "c.jsonl", study)
    schema = {
        "type": "object",
        "properties": {"findings": gaze.agent.processor.default_task.FINDINGS},
    }
    gaze.batch_sync(cases, tmp_path / "run", adapter=Scripted(*boxing()), schema=schema)
    first = gaze.score(tmp_path / "run", truth=cases, out=tmp_path / "first")
    mask = save_volume(tmp_path / "new.nii.gz", block(*OTHER_LESION))
    fixes = write_rows(tmp_path / "fixes.jsonl", {"id": "p1", "mask": str(mask)})
    second = gaze.score(tmp_path / "first", truth=fixes, out=tmp_path / "second")
    assert [values(each)["lesion_sensitivity"] for each in (first, second)] == [1, 0]
    assert "mask" in second["truth_changes"]["cases"][0]["truth"]
    same = gaze.score(tmp_path / "first", truth=cases, out=tmp_path / "same")
    assert same["truth_changes"] == {"cases": [], "metrics": {}}
    assert gaze.replay(tmp_path / "second")["identical"]


def test_what_would_lose_or_mislead_is_refused(tmp_path):
    cases, run, out = write_cases(tmp_path, 2), tmp_path / "run", tmp_path / "out"
    gaze.evaluate_sync(cases, run, adapter=Scripted(better_with_tools))
    first = next(Run.open(run).cases()).id
    strangers = write_rows(tmp_path / "a.jsonl", {"id": "x", "diagnosis": "glioma"})
    (tmp_path / "other.png").write_bytes(Path(tmp_path, "scan.png").read_bytes() + b"\0")
    other = write_rows(tmp_path / "b.jsonl", {"id": first, "image": "other.png", "diagnosis": "a"})
    for options, fault in (
        ({"vote": True, "out": out}, "needs --repeats"),
        ({"vote": True}, "Name its folder"),
        ({"out": out}, "goes with"),
        ({"vote": True, "truth": cases, "out": out}, "not both"),
        ({"truth": cases, "out": run}, "another folder"),
        ({"truth": strangers, "out": out}, "has no case of"),
        ({"truth": other, "out": out}, "other images"),
    ):
        with pytest.raises(gaze.InputError, match=fault):
            gaze.score(run, **options)
    assert not out.exists()
