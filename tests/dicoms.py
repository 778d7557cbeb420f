"""Made-up DICOM files with known geometry."""

from pathlib import Path

import numpy as np
from pydicom import uid
from pydicom.dataset import Dataset, FileMetaDataset

import gaze
from gaze.scans.readers import read_path

IDENTITY = {"PatientName": "Testpatient^Zed", "PatientID": "ZX81QQ", "PatientBirthDate": "19570314"}


def sources_at(path, **limits):
    return read_path(Path(path), gaze.ImageProcessingConfig(**limits))


def write_dicom(path, pixels, **tags):
    dataset = Dataset()
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    dataset.set_pixel_data(pixels, tags.pop("PhotometricInterpretation", "MONOCHROME2"), 16)
    common = {"SOPClassUID": uid.CTImageStorage, "Modality": "CT", "StudyInstanceUID": "1.2.3"}
    dataset.update({**IDENTITY, **common, "SeriesInstanceUID": "1.2.3.4", **tags})
    path.parent.mkdir(parents=True, exist_ok=True)
    dataset.save_as(path, enforce_file_format=True)
    return path


def write_series(folder, volume, origins, axes=(1, 0, 0, 0, 1, 0), spacing=(1, 1), **tags):
    """One file for each slice, under names and instance numbers that are out of order."""
    names = np.random.default_rng(0).permutation(len(volume))
    for name, pixels, origin in zip(names, volume, origins, strict=True):
        write_dicom(
            folder / f"IM{name}",
            pixels,
            InstanceNumber=int(name),
            ImagePositionPatient=[round(float(value), 4) for value in origin],
            ImageOrientationPatient=[round(float(value), 6) for value in axes],
            PixelSpacing=list(spacing),
            **tags,
        )
    return folder
