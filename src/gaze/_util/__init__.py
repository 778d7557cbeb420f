"""Small tools that know nothing of scans or models: JSON, files and HTTP."""
