"""This package holds cases, metrics and statistics. It reads and writes no user's file."""
