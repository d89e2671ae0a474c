"""report.html: one file that explains a run, and needs no network."""
