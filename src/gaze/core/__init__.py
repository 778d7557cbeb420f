"""The values that every other package shares: space, findings, settings and errors."""
