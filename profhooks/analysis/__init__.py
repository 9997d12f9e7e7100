"""From a `Trace` to frozen plain data. Every figure is computed here, once."""
