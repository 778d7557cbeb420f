"""Reading masks from files, and laying them on their images."""

from gaze.imaging.masks.files import read_mask

__all__ = ["read_mask"]
