"""Outline and measure lesions, and search a volume for small ones."""
