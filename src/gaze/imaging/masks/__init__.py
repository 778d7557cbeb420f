"""Masks: reading them from files, and laying them on images."""

from gaze.imaging.masks.files import read_mask
from gaze.imaging.masks.sampling import largest_slice, on_grid, on_source

__all__ = ["largest_slice", "on_grid", "on_source", "read_mask"]
