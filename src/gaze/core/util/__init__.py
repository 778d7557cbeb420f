"""These helpers for JSON, files and HTTP know nothing of scans or models."""
