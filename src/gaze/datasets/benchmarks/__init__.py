"""The built-in benchmarks, with one module for each."""
