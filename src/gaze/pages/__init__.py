"""Reports as HTML that opens from disk. Each page's module gathers what its template shows."""
