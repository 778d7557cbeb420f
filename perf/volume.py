"""Memory to open a made-up 512x512x600 CT, and the time to show a new slice of it."""

import asyncio
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import nibabel
import numpy as np
from pydicom import Dataset, FileMetaDataset, uid

import gaze
from gaze.core.config import ImageProcessingConfig
from gaze.core.util.process import configure_process
from gaze.viewer.tools.catalogue import built_in_tools

SHAPE = (600, 512, 512)


def write(folder: Path) -> None:
    rows, columns = np.ogrid[:512, :512]
    body = np.where(np.hypot(rows - 256, columns - 256) < 220, 1060, 24)
    volume = np.random.default_rng(0).integers(0, 40, SHAPE, np.int16) + body.astype(np.int16)
    nibabel.Nifti1Image(volume.T, np.diag([-0.7, -0.7, 1, 1])).to_filename(folder / "ct.nii.gz")
    (folder / "series").mkdir()
    for index, pixels in enumerate(volume):
        dataset = Dataset()
        dataset.file_meta = FileMetaDataset()
        dataset.set_pixel_data(pixels, "MONOCHROME2", 16)
        dataset.SOPClassUID, dataset.Modality = uid.CTImageStorage, "CT"
        dataset.RescaleSlope, dataset.RescaleIntercept = 1, -1024
        dataset.PixelSpacing, dataset.ImagePositionPatient = [0.7, 0.7], [0, 0, index]
        dataset.ImageOrientationPatient = [1, 0, 0, 0, 1, 0]
        dataset.save_as(folder / "series" / str(index), enforce_file_format=True)


async def measure(path: str) -> None:
    registry = gaze.ToolRegistry(path, built_in_tools(ImageProcessingConfig()))
    began = time.perf_counter()
    await registry.execute("go_to_slice")
    print(f"{Path(path).name}: opens in {time.perf_counter() - began:.1f} s")
    for plane in ("axial", "coronal", "sagittal"):
        times = []
        for index in range(10, 510, 10):
            began = time.perf_counter()
            await registry.execute("go_to_slice", plane=plane, index=index)
            times.append(1000 * (time.perf_counter() - began))
        print(f"  {plane}: {statistics.median(times):.1f} ms median, {max(times):.1f} ms at worst")
    unit = 1 if sys.platform == "darwin" else 1024
    peak, stored = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit, 2 * np.prod(SHAPE)
    print(f"  peak {peak / 1e6:.0f} MB: {peak / stored:.2f} times the {stored / 1e6:.0f} MB stored")


if __name__ == "__main__":
    configure_process()
    match sys.argv[1:]:
        case ["write", folder]:
            write(Path(folder))
        case ["measure", path]:
            asyncio.run(measure(path))
        case _:  # each step has a process of its own, so that its peak memory is its own
            with tempfile.TemporaryDirectory() as folder:
                steps = ("write", ""), ("measure", "series"), ("measure", "ct.nii.gz")
                for step, name in steps:
                    subprocess.run([sys.executable, __file__, step, Path(folder, name)], check=True)
