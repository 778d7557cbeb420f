"""Made-up volumes whose lesions are known exactly, and the tools opened on them."""

import nibabel
import numpy as np

import gaze
from gaze.core.config import get_config
from gaze.core.util.values import thaw
from gaze.viewer.tools.catalogue import built_in_tools

SHAPE, SPACING = (30, 64, 80), (2.0, 1.0, 1.0)
"""Slices, rows and columns. A voxel's place in the patient is its index times the spacing."""


def ellipsoid(middle=(15, 30, 40), radii=(12, 10, 14)):
    """The middle is a voxel, and the radii are millimetres."""
    axes = zip(np.indices(SHAPE, sparse=True), middle, SPACING, radii, strict=True)
    return sum(((at - centre) * mm / radius) ** 2 for at, centre, mm, radius in axes) <= 1


def scan(contrast, noise=6):
    """Tissue of 300, to which `contrast` is added."""
    return (300 + contrast + np.random.default_rng(0).normal(0, noise, SHAPE)).astype(np.float32)


def saved(values, folder):
    affine = np.diag([-SPACING[2], -SPACING[1], SPACING[0], 1])
    nibabel.save(nibabel.Nifti1Image(values.T, affine), folder / "scan.nii")
    return folder / "scan.nii"


def dice(one, other):
    return 2 * (one & other).sum() / (one.sum() + other.sum())


class Reader:
    """Calls tools with boxes and points in source pixels."""

    def __init__(self, image, segmenter=None, toolset="tools"):
        config = get_config().image
        self.tools = gaze.ToolRegistry(image, built_in_tools(config, False, toolset))
        self.viewer = self.tools.get_image_manager()
        self.viewer.segmenter = segmenter or self.viewer.segmenter

    async def __call__(self, name, **given):
        to_view = self.viewer.focus.view.to_source.inverse()
        if "box" in given:
            given["box"] = list(to_view.rect(given["box"]))
        if "point" in given:
            given["point"] = list(to_view.point(*given["point"]))
        for key in given.keys() & {"include", "exclude"}:
            given[key] = [list(to_view.point(*each)) for each in given[key]]
        self.result = await self.tools.execute(name, **given)
        return thaw(self.result.metadata)

    def voxels(self, facts):
        """An outline's voxels, found through its place in the patient alone."""
        places = np.moveaxis(np.indices(SHAPE), 0, -1) * SPACING
        return gaze.core.mask.Mask(**facts["mask"]).contains(places[..., ::-1])
