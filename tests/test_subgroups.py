"""Scores for each value of a column, and comparisons of runs that state different things."""

import json

import pytest
from benchmark_folders import write_csv
from support import run_gaze, serve

import gaze

ROWS = [
    {"id": n, "question": "Ill?", "answer": answer, "Scan Site": site}
    for n, (answer, site) in enumerate(
        [("yes", "<i>north"), ("yes", "<i>north"), ("no", "south"), ("yes", "south"), ("no", "")]
    )
]


@pytest.fixture(autouse=True)
def fewer_resamples(monkeypatch):
    monkeypatch.setattr("gaze.scoring.statistics.RESAMPLES", 500)


def evaluate(folder, name, reply, rows=ROWS, **options):
    with serve(reply) as server:
        file = write_csv(folder / "c.csv", rows)
        options |= {"model": "m", "base_url": server.url, "arm": "plain"}
        return gaze.evaluate_sync(file, folder / name, **options), server.requests


def command(*words):
    result = run_gaze(*words)
    assert result.returncode == 0, result.stderr
    return result.stdout


def test_every_metric_for_each_value_of_a_column_that_the_model_never_sees(tmp_path):
    summary, requests = evaluate(tmp_path, "a", "answer: yes\nconfidence: 0.8", by="Scan Site")
    assert "north" not in json.dumps(requests)
    parts = summary["subgroups"]
    assert {
        n: (p["value"], p["cases"], p["metrics"]["accuracy"]["value"]) for n, p in parts.items()
    } == {
        "scan_site=<i>north": ("<i>north", 2, 1),
        "scan_site=south": ("south", 2, 0.5),
        "scan_site=": (None, 1, 0),
    }
    assert parts["scan_site=south"]["metrics"].keys() == summary["metrics"].keys()
    printed = command("score", tmp_path / "a", "--by", "scan_site", "--by", "answer")
    assert all(each in printed for each in ("scan_site=south: 2", "answer=no: 2", "\\ predicted"))
    page = (tmp_path / "a" / "report.html").read_text()
    assert all(each in page for each in ("By scan_site", "&lt;i&gt;north (2)", "Confusion matrix"))
    said = write_csv(
        tmp_path / "p.csv", [{"id": n, "answer": "yes", "confidence": 0.8} for n in range(5)]
    )
    assert gaze.score(tmp_path / "c.csv", predictions=said, by="scan_site")["subgroups"] == parts


def test_a_column_is_added_to_a_finished_run_without_a_request(tmp_path):
    evaluate(tmp_path, "a", "yes")
    with pytest.raises(gaze.InputError, match=r"no column 'sex'.*They have: scan_site"):
        gaze.score(tmp_path / "a", by="sex")
    summary, requests = evaluate(
        tmp_path, "a", "no", [row | {"sex": "F"} for row in ROWS], by="sex"
    )
    assert (summary["subgroups"]["sex=F"]["metrics"], requests) == (summary["metrics"], [])


def test_a_bad_column_is_refused_before_the_run(tmp_path):
    many = [ROWS[0] | {"id": n, "age": n} for n in range(101)]
    for column, message in (("age", "101 values"), ("sex", "no column 'sex'")):
        with pytest.raises(gaze.InputError, match=message):
            evaluate(tmp_path, "a", "yes", many, by=column)
    assert not (tmp_path / "a").exists()


def test_runs_are_compared_by_a_column_and_not_on_a_confidence_that_one_lacks(tmp_path):
    evaluate(tmp_path, "a", "answer: yes\nconfidence: 0.8")
    evaluate(tmp_path, "b", "answer: no", by="scan_site")
    runs = tmp_path / "a", tmp_path / "b"
    (run,) = gaze.compare(*runs, by="scan_site")["runs"]
    differences = [part["metrics"]["accuracy"]["difference"] for part in run["subgroups"].values()]
    assert differences == [-1, 0, 1]
    assert run["not_compared"] == ["auroc", "auprc", "ece", "brier"]
    for part in (run, *run["subgroups"].values()):
        assert not part["metrics"].keys() & set(run["not_compared"])
    assert "accuracy, answer=no (2)" in command("compare", *runs, "--by", "answer")
    assert "By scan_site" in gaze.write_report(*runs, out=tmp_path / "both.html").read_text()
