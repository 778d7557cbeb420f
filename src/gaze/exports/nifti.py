"""Outlines as one NIfTI mask, with the voxel order and the affine of their scan."""

import gzip

import numpy as np
from nibabel.nifti1 import Nifti1Header, Nifti1Image

from gaze.exports.destination import MADE_BY
from gaze.exports.job import UnsuitableError
from gaze.exports.outlined import Outlined
from gaze.scans.readers.nifti import stored_header
from gaze.scans.readers.volume import RAS_TO_LPS
from gaze.scans.series import Series

_GEOMETRY = (
    *("pixdim", "xyzt_units", "qform_code", "sform_code", "srow_x", "srow_y", "srow_z"),
    *("quatern_b", "quatern_c", "quatern_d", "qoffset_x", "qoffset_y", "qoffset_z"),
)
_SCANNER = 1


def encoded_nifti(outlined: Outlined, label: int, *, gzipped: bool) -> bytes:
    source = outlined.image.source
    assert source is not None
    labels = np.zeros(source.voxels.shape[1:4], np.min_scalar_type(label))
    for _, finding in outlined.findings:
        labels[outlined.voxels(finding)] = label
    own = stored_header(outlined.image.path)
    image = Nifti1Image(labels.T.reshape(source.shape[:3]) if own else labels.T, None)  # type: ignore[no-untyped-call]
    if own:
        for name in _GEOMETRY:
            image.header[name] = own[name]
    else:
        _place(image.header, source)
    image.header["descrip"] = f"{MADE_BY}: unverified, not for clinical use"
    return gzip.compress(image.to_bytes(), 6, mtime=0) if gzipped else image.to_bytes()


def _place(header: Nifti1Header, source: Series) -> None:
    if (grid := source.position) is None:
        header["pixdim"][1:3] = source.pixel_mm or (1, 1)
        return
    if not grid.is_even:
        raise UnsuitableError("its slices are unevenly spaced, which only --format seg can hold")
    in_lps = grid.affine[:, (2, 1, 0, 3)]
    affine = np.vstack([in_lps * RAS_TO_LPS, (0, 0, 0, 1)])
    # A qform cannot hold the shear of a gantry tilt.
    header.set_qform(affine, 0 if grid.is_tilted else _SCANNER)  # type: ignore[no-untyped-call]
    header.set_sform(affine, _SCANNER)  # type: ignore[no-untyped-call]
    header.set_xyzt_units("mm")  # type: ignore[no-untyped-call]
