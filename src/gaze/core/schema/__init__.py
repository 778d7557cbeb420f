"""This package checks values against a JSON Schema, coerces them towards it, and walks it."""
