"""Adapters: the ways to reach a model."""
