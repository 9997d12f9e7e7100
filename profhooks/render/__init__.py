"""Analysis results as text, JSON, CSV, Chrome traces, plots and HTML."""
