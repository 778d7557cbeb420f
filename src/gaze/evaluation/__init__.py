"""The import paths that the manual shows for scoring. The code is in `gaze.scoring`."""
