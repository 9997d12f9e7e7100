"""The `profhooks` command."""
