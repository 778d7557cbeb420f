"""Small scans, and masks for them in each format."""

import nibabel as nib
import numpy as np
from pydicom import uid
from pydicom.dataset import Dataset, FileMetaDataset

ROWS, COLUMNS, PIXEL = 13, 15, 2.0


def nifti(path, voxels, affine=None):
    """`voxels` is slices, rows and columns, and `affine` maps (column, row, slice) to LPS."""
    path.parent.mkdir(parents=True, exist_ok=True)
    ras = None if affine is None else np.diag([-1, -1, 1, 1]) @ affine
    nib.save(nib.Nifti1Image(np.asarray(voxels).T, ras), path)
    return path


def item(**tags):
    dataset = Dataset()
    dataset.update(tags)
    return dataset


def save(path, kind, **tags):
    dataset = item(SOPClassUID=kind, SOPInstanceUID=uid.generate_uid(), **tags)
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    path.parent.mkdir(parents=True, exist_ok=True)
    dataset.save_as(path, enforce_file_format=True)
    return path


def pixel_tags(bits):
    depth = {"BitsAllocated": bits, "BitsStored": bits, "HighBit": bits - 1}
    grey = {"SamplesPerPixel": 1, "PhotometricInterpretation": "MONOCHROME2"}
    return {"Rows": ROWS, "Columns": COLUMNS, "PixelRepresentation": 0} | depth | grey


def series(folder, depths=range(0, 24, 3), prefix="", **tags):
    """An axial CT whose first pixel is at (0, 0, depth)."""
    tags = {"SeriesInstanceUID": uid.generate_uid(), "Modality": "CT"} | tags
    noise = np.random.default_rng(0).integers(0, 999, (ROWS, COLUMNS), np.uint16)
    for number, depth in enumerate(depths):
        save(
            folder / f"{prefix}{number}.dcm",
            uid.CTImageStorage,
            ImagePositionPatient=[0, 0, depth],
            ImageOrientationPatient=[1, 0, 0, 0, 1, 0],
            PixelSpacing=[PIXEL, PIXEL],
            PixelData=noise.tobytes(),
            **pixel_tags(16) | tags,
        )
    return folder


def seg(path, frames, names, kind="BINARY", spacing=None, **tags):
    """`frames` holds a segment's number, a depth and the pixels."""
    pixels = np.array([each[2] for each in frames], np.uint8)
    data = np.packbits(pixels, bitorder="little") if kind == "BINARY" else pixels
    measures = item(PixelSpacing=[PIXEL, PIXEL], SpacingBetweenSlices=spacing)
    shared = item(
        PixelMeasuresSequence=[measures],
        PlaneOrientationSequence=[item(ImageOrientationPatient=[1, 0, 0, 0, 1, 0])],
    )
    own = [
        item(
            PlanePositionSequence=[item(ImagePositionPatient=[0, 0, depth])],
            SegmentIdentificationSequence=[item(ReferencedSegmentNumber=number)],
        )
        for number, depth, _ in frames
    ]
    return save(
        path,
        uid.SegmentationStorage,
        Modality="SEG",
        SegmentationType=kind,
        NumberOfFrames=len(frames),
        SegmentSequence=[item(SegmentNumber=n, SegmentLabel=name) for n, name in names.items()],
        SharedFunctionalGroupsSequence=[shared],
        PerFrameFunctionalGroupsSequence=own,
        PixelData=data.tobytes() + b"\0" * (data.size % 2),
        **pixel_tags(1 if kind == "BINARY" else 8) | tags,
    )


def square(low, high, depth):
    """A contour around the pixels from `low` up to `high`, in both directions."""
    a, b = (low - 0.5) * PIXEL, (high - 0.5) * PIXEL
    return [a, a, depth, b, a, depth, b, b, depth, a, b, depth]


def rtstruct(path, structures, **tags):
    numbered = list(enumerate(structures.items(), 1))
    drawn = [
        item(
            ReferencedROINumber=number,
            ContourSequence=[
                item(ContourGeometricType="CLOSED_PLANAR", ContourData=each) for each in contours
            ],
        )
        for number, (_, contours) in numbered
    ]
    return save(
        path,
        uid.RTStructureSetStorage,
        Modality="RTSTRUCT",
        StructureSetROISequence=[item(ROINumber=n, ROIName=name) for n, (name, _) in numbered],
        ROIContourSequence=drawn,
        **tags,
    )


def block(low, high, value=1):
    pixels = np.zeros((ROWS, COLUMNS), np.uint8)
    pixels[low:high, low:high] = value
    return pixels
