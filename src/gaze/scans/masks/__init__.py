"""Reading masks from files, and laying them on their images."""

from gaze.scans.masks.files import locate_mask, read_mask

__all__ = ["locate_mask", "read_mask"]
