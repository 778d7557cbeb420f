"""Small folders in each benchmark's published layout. Every row here is made up.

Each function fills a folder and returns it, ready for `--data`. Every picture has a size of its
own, so `knowing` can tell the cases apart by what a model is really shown.
"""

import cProfile
import csv
import io
import json
import pstats

import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image
from support import Call, blob, pictures_in, text_in, tool_names, turn_of


def picture(width, height=120, box=(20, 30, 70, 90), format="PNG"):
    buffer = io.BytesIO()
    Image.fromarray(blob(width, height, box)).save(buffer, format)
    return buffer.getvalue()


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def write_lines(path, rows):
    return write(path, "".join(json.dumps(row) + "\n" for row in rows))


def write_csv(path, rows, delimiter=","):
    buffer = io.StringIO()
    writer = csv.DictWriter(buffer, list(rows[0]), delimiter=delimiter)
    writer.writeheader()
    for row in rows:
        writer.writerow({k: json.dumps(v) if isinstance(v, list) else v for k, v in row.items()})
    return write(path, buffer.getvalue())


def write_parquet(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.Table.from_pylist(rows), path)
    return path


def work_of(function, *arguments):
    """How many calls a function leads to, and how many of them open a file."""
    with cProfile.Profile() as profile:
        function(*arguments)
    calls = {name: each[1] for (_, _, name), each in pstats.Stats(profile).stats.items()}
    opened = sum(count for name, count in calls.items() if name.endswith("io.open>"))
    return pstats.Stats(profile).total_calls, opened


NOVA_CASES = {
    "case0002": ("Zeta gliomatosis", "Made-up history: two weeks of hiccups,\nworse at night."),
    "case0001": ("Final Diagnosis not found.", "Made-up history: a fall."),
    "case0003": ("Quill cyst", "Made-up history: double vision."),
}
# Case, scan, caption and gold boxes as x, y, width, height. They are out of order, as in NOVA.
NOVA_IMAGES = [
    ("case0002", 2, "Axial FLAIR shows a bright,\nmottled lesion", [(20, 30, 50, 60)]),
    ("case0001", 1, "Sagittal T1 shows an enhancing nodule here", [(-8.05, 70, 60, 75.86)]),
    ("case0002", 1, "Coronal T2 shows two speckled masses", [(5, 5, 30, 30), (60, 60, 40, 40)]),
    ("case0003", 1, "Axial T2 shows a feathery cyst", [(20.5, 30, 50, 60)]),
]
_XYWH = ("x", "y", "width", "height")


def nova(folder, *, parquet=True, csvs=True, images=True):
    about = {
        case: {
            "title": f"Telltale title of {case}",
            "publication_date": "01.02.2020",
            "clinical_history": history,
            "differential_diagnosis": "Telltale differential; Another",
            "final_diagnosis": diagnosis,
            "link": f"https://eurorad.org/case/{case}",
        }
        for case, (diagnosis, history) in NOVA_CASES.items()
    }
    captions, gold, rows = [], [], []
    for number, (case, scan, caption, boxes) in enumerate(NOVA_IMAGES):
        file = {"filename": f"{case}_{scan:03}.png", "case_id": case, "scan_id": str(scan)}
        drawn = [dict(zip(_XYWH, map(float, box), strict=True)) for box in boxes]
        rater = dict.fromkeys(_XYWH, 11.0) | {"source": "Dr.MadeUp", "label": ""}
        captions.append(file | {"caption": caption})
        gold += [file | {"scan_id": f"{scan:03}"} | box for box in drawn]
        rows.append(
            file
            | {"image_path": f"images/{file['filename']}", "split": "test", "meta": about[case]}
            | {"caption_text": caption}
            | {"bboxes": [rater, *(box | {"source": "gold", "label": ""} for box in drawn)]}
        )
        if images:
            write(folder / "images" / file["filename"], picture(120 + number))
    if csvs:
        write_csv(folder / "captions.csv", captions)
        write_csv(folder / "case_metadata.csv", [{"case_id": k, **v} for k, v in about.items()])
        write_csv(folder / "bboxes_gold.csv", gold)
    if parquet:
        write_parquet(folder / "data" / "nova-v1.parquet", rows)
    return folder


# The picture's width, the question, the answer and its type.
VQA_RAD = [
    (120, "Is the made-up spot bright?", "Yes", "CLOSED"),
    (120, "Which made-up organ is this?", "spleen", "OPEN"),
    (121, "Is the made-up spot round?", "no", "CLOSED "),
    (121, "How many made-up spots are there?", 1, "OPEN"),
]


def vqa_rad(folder, *, parquet=True):
    if parquet:
        rows = [
            {"image": {"bytes": picture(width), "path": None}, "question": q, "answer": str(a)}
            for width, q, a, _ in VQA_RAD
        ]
        write_parquet(folder / "data" / "test-00000-of-00001-abc.parquet", rows)
        write_parquet(folder / "data" / "train-00000-of-00001-def.parquet", rows[:1])
        return folder
    rows = [
        {"qid": n, "image_name": f"synpic{w}.png", "question": q, "answer": a, "answer_type": kind}
        for n, (w, q, a, kind) in enumerate(VQA_RAD)
    ]
    for width, *_ in VQA_RAD:
        write(folder / "images" / f"synpic{width}.png", picture(width))
    write(folder / "testset.json", json.dumps(rows))
    return folder


PUBMEDQA = {"90000001": "yes", "90000002": "no", "90000003": "maybe", "90000004": "yes"}


def pubmedqa(folder, *, parquet=True, test_list=False):
    context = {"contexts": ["We gave it.", "We counted."], "labels": ["METHODS", "RESULTS"]}
    rows = [
        {
            "pubid": int(pmid),
            "question": f"Does made-up drug {'ABCD'[n]} work?",
            "context": context,
            "long_answer": "Telltale conclusion.",
            "final_decision": label,
        }
        for n, (pmid, label) in enumerate(PUBMEDQA.items())
    ]
    if parquet:
        write_parquet(folder / "pqa_labeled" / "train-00000-of-00001.parquet", rows)
    else:
        entries = {
            row["pubid"]: {name.upper(): value for name, value in context.items()}
            | {"QUESTION": row["question"], "LONG_ANSWER": row["long_answer"]}
            | {"final_decision": row["final_decision"]}
            for row in rows
        }
        write(folder / "ori_pqal.json", json.dumps(entries))
    if test_list:
        write(folder / "test_ground_truth.json", json.dumps(dict(list(PUBMEDQA.items())[:3])))
    return folder


LEFT, RIGHT = ("left hilum", [168, 84, 252, 168]), ("right apex", [42, 0, 126, 84])
GEMEX = [
    ("open_ended", "Where is the made-up shadow?", "Beside both bronchi", [LEFT, RIGHT]),
    ("closed_ended", "Is the made-up shadow dense?", "No", [LEFT]),
    ("single_choice", "Which made-up size? A: small, B: large", "B", [RIGHT]),
    ("multi_choice", "Which made-up signs? A: one, B: two, C: three", "A, C", [LEFT]),
]


def gemex(folder, *, images=True):
    rows = []
    for number, (kind, question, answer, regions) in enumerate(GEMEX):
        name = f"p10/p1000000{number // 2}/s5000000{number}/made-up-{number}.jpg"
        places = "".join(f"<location><ref>{r}</ref><box>{b}</box></location>" for r, b in regions)
        rows.append(
            {
                "image_path": "/" * (number % 2) + name,
                "question": question,
                "question_type": f"{kind}_questions",
                "thinkVG": "Telltale reasoning.",
                "response": f"<response>\n<answer>{answer}</answer>\n{places}</response>",
            }
        )
        if images:
            write(folder / "files" / name, picture(168 + 8 * number, 672, format="JPEG"))
    write_parquet(folder / "data" / "train-00000-of-00001.parquet", rows)
    return folder


AGENTCLINIC = ["Zeta fever", "Quill dermatitis"]


def agentclinic(folder, *, images=True, host="http://127.0.0.1:9"):
    rows = [
        {
            "image_url": f"{host}/ContentServer/images?id=IC{number}&width=1500",
            "question": "A made-up patient had a telltale vignette. What is the diagnosis?",
            "patient_info": f"You have itched for {number + 2} made-up weeks.",
            "physical_exams": f"The biopsy shows {number + 2} made-up granules.",
            "type": ["dermatology"],
            "answers": [
                *({"text": f"Telltale option {n}", "correct": False} for n in range(4)),
                {"text": diagnosis, "correct": True},
            ],
        }
        for number, diagnosis in enumerate(AGENTCLINIC)
    ]
    for number in range(len(rows) * images):
        write(folder / "images" / f"IC{number}.png", picture(120 + number))
    write_lines(folder / "agentclinic_nejm_extended.jsonl", rows)
    return folder


FOLDERS = {
    "nova": nova,
    "vqa-rad": vqa_rad,
    "pubmedqa": pubmedqa,
    "gemex": gemex,
    "agentclinic": agentclinic,
}


def case_of(request, cases):
    """The one case that has this request's question and picture."""
    text = "\n".join(map(text_in, request["messages"][:2]))
    sizes = [pixels.shape[1::-1] for _, pixels in pictures_in(request)[:1]]
    (case,) = (
        case
        for case in cases
        if (case.question or "") in text and [_size(path) for path in case.images] == sizes
    )
    return case


def _size(path):
    with Image.open(path) as image:
        return image.size


def knowing(cases, *, right=True):
    """A script that consults a case's own tools, then answers with its truth or with nonsense."""

    def reply(request):
        if "ask_patient" in tool_names(request) and turn_of(request) < 2:
            asks = (Call("ask_patient", question="?"), Call("request_examination", request="any"))
            return asks[turn_of(request)]
        case = case_of(request, cases)
        case = case.on_image(_size(case.images[0]) if case.images else None)
        names = (case.truth or {}).get("regions") or ["spot"] * 9
        found = zip(names, case.boxes or (), strict=False) if right else [("toe", (1, 1, 4, 4))]
        other = next((each for each in case.choices if each != case.answer), "teapot")
        answer = {
            "answer": case.answer if right else other,
            "caption": case.caption if right else "teapot",
            "diagnoses": [(case.diagnosis if right else None) or "teapot"],
            "findings": [
                {"label": name, "box": {"view": 0, "box": list(box)}, "confidence": 1}
                for name, box in found
            ],
            "confidence": 1,
        }
        schema = json.loads(text_in(request["messages"][0]).partition("JSON Schema:\n")[2])
        return {name: answer.get(name, False) for name in schema["properties"]}

    return reply
