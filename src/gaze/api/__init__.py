"""`evaluate`, `batch` and `score` each make a run and its report, so they lie above both."""
