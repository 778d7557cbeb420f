"""Cases, metrics and statistics. Nothing here reads or writes a file."""
