"""Outline lesions by rules, with no model weights."""
