"""Pixels: reading them as they were stored, and rendering views of them."""
