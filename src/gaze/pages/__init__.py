"""Reports as HTML that opens from disk. Each page has a module that gathers what it shows."""
