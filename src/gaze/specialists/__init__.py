"""Outlining and measuring lesions, and searching a volume for small ones."""
