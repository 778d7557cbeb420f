"""Made-up studies with known lesions, and a reader that boxes what is bright."""

import json
import re

import nibabel
import numpy as np
from support import Call, bright_box, pictures_in

LESION = (20, 44), (-30, -10), (6, 24)
"""From and to, in RAS millimetres: on the patient's right. The head's middle is at x = 0."""


def save_volume(path, inside, spacing=(2, 2, 2), turn=0.0, shift=(0, 0, 0)):
    """`inside(x, y, z)` gives the value at each voxel's centre. `shift` moves the whole patient."""
    shape = np.ceil(np.array([176, 200, 150]) / spacing).astype(int)
    cos, sin = np.cos(turn), np.sin(turn)
    affine = np.eye(4)
    affine[:3, :3] = np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]]) * spacing
    affine[:3, 3] = affine[:3, :3] @ (0.5 - np.array([88, 100, 72]) / spacing)
    points = nibabel.affines.apply_affine(affine, np.moveaxis(np.indices(shape), 0, -1))
    affine[:3, 3] += shift
    values = inside(*np.moveaxis(points, -1, 0)).astype(np.int16)
    path.parent.mkdir(parents=True, exist_ok=True)
    nibabel.save(nibabel.Nifti1Image(values, affine), path)
    return path


def block(*spans):
    return lambda *at: np.all([(a < v) & (v < b) for v, (a, b) in zip(at, spans, strict=True)], 0)


def head(lesion):
    return lambda x, y, z: (
        100 * ((x / 70) ** 2 + (y / 85) ** 2 + (z / 65) ** 2 < 1) + 900 * lesion(x, y, z)
    )


def write_study(folder, name="p1", lesion=None, shift=(0, 0, 0)):
    """A row of a cases file. Its two sequences are on different grids."""
    lesion = lesion or block(*LESION)
    images = [
        save_volume(folder / f"{name}_a.nii.gz", head(lesion), shift=shift),
        save_volume(folder / f"{name}_b.nii.gz", head(lesion), (1.5, 1.5, 6), 0.1, shift),
    ]
    mask = save_volume(folder / f"{name}_truth.nii.gz", lesion, shift=shift)
    return {"id": name, "images": list(map(str, images)), "labels": "FLAIR|T1", "mask": str(mask)}


def write_rows(path, *rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def last_view(request):
    caption, pixels = pictures_in(request)[-1]
    return int(re.match(r"view (\d+)", caption)[1]), pixels


def boxing(image=0, plane="axial", index=43, far=None, **fields):
    """A script: look at a slice, and box what is bright. With `far`, on that slice instead."""
    seen = {}

    def look_elsewhere(request):
        pixels = last_view(request)[1]
        seen["box"] = bright_box(pixels, 0.6 * pixels.max())
        return Call("go_to_slice", plane=plane, index=index if far is None else far)

    def answer(request):
        box = {"view": last_view(request)[0], "box": seen["box"]}
        return {"findings": [{"label": "lesion", "box": box, "confidence": 0.9, **fields}]}

    look = [
        Call("select_image", image=image),
        Call("go_to_slice", plane=plane, index=index),
        Call("window_level", center=500, width=1000),
    ]
    return look, look_elsewhere, answer
