"""The NOVA environment of MedMarks, for `vf-eval gaze.verifiers.medmarks`."""

from gaze.training.verifiers.medmarks import load_environment

__all__ = ["load_environment"]
