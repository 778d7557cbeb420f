"""The slice that the benchmarks read, at each size."""

import argparse
from pathlib import Path

from PIL import Image

SIZES = (512, 1024)
_SAMPLES = Path(__file__).resolve().parents[3] / "shared/data/benchmarks/brain_mri/images"


def parser_with_image(description):
    parser = argparse.ArgumentParser(description=description)
    default = min(_SAMPLES.glob("*"), default=None)
    parser.add_argument("--image", type=Path, default=default, required=default is None)
    return parser


def at_size(image, size, folder):
    path = Path(folder) / f"{size}.png"
    Image.open(image).convert("L").resize((size, size), Image.Resampling.LANCZOS).save(path)
    return path
