"""Users' own cases, as people really save them. Every row is made up."""

import json

import pytest
from benchmark_folders import picture, work_of, write, write_csv, write_lines, write_parquet

from gaze import InputError
from gaze.datasets import find_benchmark, restore_benchmark

ROWS = [
    {"id": "007", "image": "é 1.png", "diagnosis": "Cyst, naïve", "boxes": [[1.5, 2, 30, 40]]},
    {"id": "8", "image": "sub/2.png", "diagnosis": 'A "b"\nc', "boxes": []},
]
CSV = (
    'id,image,diagnosis,boxes\n007,é 1.png,"Cyst, naïve","[[1.5, 2, 30, 40]]"\n'
    '8,sub/2.png,"A ""b""\nc",[]\n'
)
LINES = "".join(json.dumps(row) + "\n" for row in ROWS)


@pytest.fixture
def folder(tmp_path):
    for row in ROWS:
        write(tmp_path / row["image"], picture(120))
    return tmp_path


def load(file, data=None, **options):
    benchmark, source = find_benchmark(file, data, **options)
    return benchmark.load(source)


def asked(file, **options):
    benchmark, source = find_benchmark(file, **options)
    again = restore_benchmark(benchmark.name, benchmark.options())
    return [list(again.task(case.blind()).schema["properties"]) for case in benchmark.load(source)]


SAVED = {
    "csv": CSV,
    "excel": CSV.replace("\n", "\r\n").encode("utf-8-sig"),
    "utf-16": CSV.encode("utf-16"),
    "windows paths": CSV.replace("sub/", "sub\\"),
    "title and empty rows": "My cases,,,\n\n" + CSV + ",,,\n\n",
    "separator hint": "sep=,\n" + CSV,
    "loose header": CSV.replace("id,image,diagnosis", " ID , Image,DIAGNOSIS "),
    "header again": CSV.replace("\n8,", "\nid,image,diagnosis,boxes\n8,"),
    "python tuples": CSV.replace("[[1.5, 2, 30, 40]]", "[(1.5, 2, 30, 40)]"),
    "numpy": CSV.replace("[[1.5, 2, 30, 40]]", "[[ 1.5  2.  30.  40. ]]"),
    "bare box": CSV.replace("[[1.5, 2, 30, 40]]", "1.5,2,30,40"),
    "pasted from a chat": f"```csv\n{CSV}```\n",
    "pasted json": f"\n```json\r\n{json.dumps(ROWS, indent=2)}\r\n```",
    "json": json.dumps(ROWS, indent=2),
    "wrapped": json.dumps({"version": 1, "cases": ROWS}),
    "keyed": json.dumps({r["id"]: {k: v for k, v in r.items() if k != "id"} for r in ROWS}),
    "indented lines": "".join(f"  {line}" for line in LINES.splitlines(keepends=True)),
    "title in brackets": "[draft] My cases\n" + CSV,
    "lines with marks": "\ufeff" + LINES.replace("\n", "\r\n\r\n\ufeff"),
    "pandas ids": LINES.replace('"8"', '8.0, "caption": NaN, "notes": {"a": 1}'),
}


@pytest.mark.parametrize("form", SAVED)
def test_every_way_of_saving_gives_the_same_cases(form, folder):
    cases = load(write(folder / "cases.txt", SAVED[form]))
    assert cases == load(write_lines(folder / "clean.jsonl", ROWS))
    assert [(case.id, case.boxes) for case in cases] == [("007", ((1.5, 2, 30, 40),)), ("8", ())]
    assert cases[1].images == (str(folder / "sub" / "2.png"),)


def test_other_delimiters_and_parquet_give_the_same_cases(folder):
    clean = load(write_lines(folder / "clean.jsonl", ROWS))
    for delimiter in "\t;|":
        assert load(write_csv(folder / "cases.csv", ROWS, delimiter)) == clean
    assert load(write_parquet(folder / "cases.parquet", ROWS)) == clean


def test_the_files_columns_choose_the_task_for_every_row(folder):
    rows = [ROWS[0] | {"question": "Made up?", "answer": True}, {"id": 2, "image": "sub/2.png"}]
    file = write_lines(folder / "cases.jsonl", rows)
    reading = ["diagnoses", "findings", "confidence"]
    assert asked(file) == [["answer", *reading], reading]
    assert [(case.answer, case.boxes is None) for case in load(file)] == [
        ("yes", False),
        (None, True),
    ]
    assert asked(file, task="localisation") == [["findings"]] * 2
    case = load(file, task="localization")[0]
    assert (case.question, case.answer, case.diagnosis) == (None, None, None)
    with pytest.raises(InputError, match="--task caption needs the column 'caption'"):
        load(file, task="caption")


def test_optional_columns(folder):
    doi = "10.1002/(SICI)1097-0142(19960101)77:1<1::AID-X>3.0.CO;2-A"
    row = {"id": "a", "question": "Made up?", "choices": "up|down", "answer": "b", "group": 4}
    row |= {"width": "512.0", "height": 256, "exclude": f"123; PMID: 456, {doi}"}
    (case,) = load(write_csv(folder / "cases.csv", [row]))
    assert (case.choices, case.answer, case.group) == (("up", "down"), "down", "4")
    assert (case.size, case.images, case.exclude) == ((512, 256), (), ("123", "PMID: 456", doi))


def test_images_may_be_several_or_elsewhere_or_unchecked(folder):
    rows = [ROWS[0] | {"image": "é 1.png; sub/2.png"}]
    file = write_csv(folder / "lists" / "cases.csv", rows)
    assert load(file, folder)[0].images == (str(folder / "é 1.png"), str(folder / "sub/2.png"))
    with pytest.raises(InputError, match=r"lists/é 1\.png does not exist"):
        load(file)
    assert len(load(file, check_images=False)) == 1
    assert "check_images" not in find_benchmark(file, check_images=False)[0].options()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"id": " "}, "it has no id"),
        ({"id": "007"}, "its id repeats that of row 1"),
        ({"image": "gone.png", "boxes": [[1, 2, 3]]}, "not four numbers.*gone.png does not exist"),
        ({"image": None}, "it has no image"),
        ({"image": "https://example.org/a.png"}, "is a link"),
        ({"image": "", "boxes": None, "question": "Made up?"}, "unlike other rows"),
        ({"boxes": [[50, 60, 20, 20]]}, "not a width and a height"),
        ({"boxes": [[0.1, 0.2, 0.5, 0.6]]}, "looks like fractions"),
        ({"boxes": [[1, 2, 3, float("inf")]]}, "not four numbers"),
        ({"boxes": "1,5 2,5 30,5 40,5"}, "not four numbers"),
        ({"boxes": "[[1, 2, 30, 40"}, "Write"),
        ({"boxes": [[600, 1, 700, 9]], "width": 512, "height": 512}, "outside the 512x512"),
        ({"width": 512}, "width and height must both"),
        ({"width": "1,024", "height": 5}, "ambiguous"),
        ({"answer": "yes"}, "an answer but no question"),
        ({"question": "?", "answer": "c", "choices": ["x", "y"]}, "not one of its choices"),
        ({"diagnosis": {"a": "b"}}, "diagnosis must be text"),
        ({"ID": "9"}, "'id' twice"),
    ],
)
def test_a_problem_is_reported_with_its_row(change, message, folder):
    file = write_lines(folder / "cases.jsonl", [ROWS[0], ROWS[1] | change])
    with pytest.raises(InputError, match=f"problems in 1 row:\n  row 2.*{message}"):
        load(file)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("id,image,label\n1,a.png,cyst\n", "nothing to ask or score.*id, image, label"),
        ("name,diagnosis\n1,cyst\n", "no column 'id'"),
        ('{"name": 1, "diagnosis": "cyst"}', "no column 'id'. It has: name"),
        ("id,answer,Answer\n1,a,b\n", "two columns named 'answer'"),
        ("id,question,answer\n1,Left, or right?,left\n", "row 2: it has 4 cells for 3 columns"),
        ('id,question,answer\n1,"Left?,left\n2,Right?,no\n', "row 2: a quote is not closed"),
        (LINES + '{"id": 3, "ima', "row 3: it is not valid JSON"),
        (json.dumps(ROWS, indent=1)[:-9], "not valid JSON.*line"),
        ('{"a": {"answer": "x"}, "a": {"answer": "y"}}', "the key 'a' twice"),
        (LINES + '{"id": 3,}', "row 3: .*no comma may follow the last item"),
        ("id,file,question,answer\n1,a.PNG,Left?,no\n", "no column 'image', but 'file' names"),
        ("id,question,answer\n", "has no rows"),
        ("\n".join(json.dumps(row, indent=2) for row in ROWS), "on one line each.*at line 14"),
        (LINES + '{"id": 3, "answer": "a", "answer": "b"}', "row 3: .*the key 'answer' twice"),
        ("[]", "has no rows"),
        ("", "is empty"),
        ("id,history,diagnosis\n1,a,глиома\n".encode("cp1251"), "Save it as UTF-8"),
        (b"PK\x03\x04...", "Save the rows as CSV"),
    ],
)
def test_a_file_that_cannot_be_used_says_why(content, message, folder):
    with pytest.raises(InputError, match=message):
        load(write(folder / "cases.txt", content))


def test_many_problems_are_counted_and_the_first_listed(folder):
    rows = [ROWS[0] | {"id": n, "image": f"{n}.png"} for n in range(50)]
    with pytest.raises(InputError) as caught:
        load(write_csv(folder / "cases.csv", rows))
    heading, *lines, rest = str(caught.value).split("\n  ")
    assert (heading[-8:], len(lines), rest) == ("50 rows:", 20, "and 30 more")
    assert lines[0].startswith("row 2 (id 0): ")


def test_columns_that_are_not_used_are_named_beside_the_scores(folder):
    for extra, note in (({}, None), ({"Patient ID": 1}, "These columns are not used: patient_id.")):
        benchmark, file = find_benchmark(write_csv(folder / "cases.csv", [ROWS[0] | extra]))
        benchmark.load(file)
        assert benchmark.note == note


@pytest.mark.parametrize("save", [write_csv, write_lines])
def test_loading_is_linear_and_opens_no_image(save, folder):
    def work(count):
        rows = [ROWS[0] | {"id": n, "image": f"{n}.png"} for n in range(count)]
        for row in rows:
            write(folder / row["image"], b"")
        return work_of(load, save(folder / "cases.txt", rows))

    work(1)  # imports
    (few, opened), (many, opened_for_many) = work(50), work(400)
    assert many < 8 * few
    assert 0 < opened == opened_for_many < 5
