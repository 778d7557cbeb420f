"""Reading scans and masks as their files stored them, and grouping series into a patient."""
