"""Findings against true lesions, in three dimensions. `docs/metrics.md` has the definitions."""
