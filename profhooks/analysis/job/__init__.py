"""Where all of a job's time went, from its log."""
