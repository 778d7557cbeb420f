"""This package compares findings with true lesions in 3D, as `docs/metrics.md` defines."""
