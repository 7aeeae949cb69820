"""Self-contained HTML pages for comparisons, studies and plans."""
