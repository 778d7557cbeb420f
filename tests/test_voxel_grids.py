"""Every plane, mask and outline of a scan agrees on where its voxels lie."""

import numpy as np
import pytest
from dicoms import sources_at, write_series
from hypothesis import given, settings
from hypothesis import strategies as st
from mask_files import nifti
from scipy.spatial.transform import Rotation
from support import Call, Scripted

import gaze
from gaze.core.mask import Mask
from gaze.core.resampling import resample
from gaze.core.space import VoxelGrid
from gaze.scans.masks import read_mask
from gaze.scans.series import Series

SLOPE = np.array([0.7, -1.3, 2.1])


@st.composite
def grids(draw):
    """Grids in any orientation, which may be tilted and unevenly spaced."""
    random = np.random.default_rng(draw(st.integers(0, 999)))
    normal, down, across = Rotation.random(rng=random).as_matrix()
    gaps = random.uniform(1, 4, 7) if draw(st.booleans()) else np.full(7, 2.5)
    advance = normal * draw(st.sampled_from([-1, 1])) + down * draw(st.sampled_from([0, 0.3]))
    origins = random.uniform(-50, 50, 3) + np.append(0, gaps.cumsum())[:, None] * advance
    return VoxelGrid.of_slices(origins, down * 0.9, across * 1.2, (14, 11))


def centres_of(grid):
    rows, columns = np.indices(grid.shape[1:])[..., None]
    return grid.origins[:, None, None] + rows * grid.down + columns * grid.across


@settings(max_examples=40)
@given(grids())
def test_each_plane_shows_the_value_that_lies_at_each_of_its_pixels(grid):
    series = Series((centres_of(grid) @ SLOPE)[None].astype(np.float32), grid.shape, position=grid)
    for name in series.planes:
        shown = series.slice(name)
        rows, columns = np.indices(shown.values.shape) + 0.5
        world = shown.grid.to_world(np.stack([columns, rows], axis=-1))
        at = grid.to_voxels(world)
        inside = np.all((at > -1e-3) & (at < np.subtract(grid.shape, 1 - 1e-3)), axis=-1)
        assert inside.mean() > 0.3
        assert shown.values[inside] == pytest.approx(world[inside] @ SLOPE, abs=0.02)


@settings(max_examples=40)
@given(grids(), st.integers(0, 99))
def test_a_mask_gives_back_the_voxels_that_it_was_made_of(grid, seed):
    voxels = np.zeros(grid.shape, bool)
    voxels[2:6] = np.random.default_rng(seed).random(grid.shape[1:]) < 0.3
    assert np.array_equal(Mask.of(voxels, grid).on(grid), voxels)


class TheBlock:
    name = "the block"
    voxels = np.zeros((6, 16, 16), bool)
    voxels[1:4, 4:9, 5:12] = True

    def segment(self, stack, hints):
        return self.voxels


def test_an_outline_and_a_true_mask_of_the_same_uneven_slices_are_equal(tmp_path):
    origins = [(0, 0, z) for z in (0, 1, 2, 7, 12, 14)]
    scan = write_series(tmp_path / "scan", TheBlock.voxels.astype(np.int16), origins)
    truth = nifti(tmp_path / "truth.nii", TheBlock.voxels.astype(np.uint8))
    model = Scripted(Call("segment_volume", box=[0.2, 0.2, 0.8, 0.8]), {})
    (made,) = gaze.analyze_sync(scan, adapter=model, segmenter=TheBlock()).turns[1].tool_results
    assert made.findings[0].mask == read_mask(truth, sources_at(scan), gaze.ImageProcessingConfig())
    assert made.metadata["volume_ml"] == pytest.approx(5 * 7 * (9.5 - 0.5) / 1000, rel=0.01)


@pytest.mark.parametrize("depths", [(0, 1, 2, 3), (1, 2), (0, 0.5, 2.25, 3), (0.5, 1.5), (2, 3, 4)])
@pytest.mark.parametrize("row", [0, 1, 0.5])
def test_values_are_right_whether_or_not_two_grids_share_their_voxels(depths, row):
    def grid(depths, row, size):
        return VoxelGrid.of_slices([(0, row, z) for z in depths], (0, 1, 0), (1, 0, 0), size)

    slices, rows, columns = np.indices((4, 5, 3))
    ramp = 100 * slices + 10 * rows + columns
    taken = resample(ramp, grid(range(4), 0, (5, 3)), grid(depths, row, (3, 3)))
    wanted = [
        ramp[0, :3] + 100 * z + 10 * row if z < 3.5 else np.full((3, 3), np.nan) for z in depths
    ]
    np.testing.assert_allclose(taken, wanted)
