"""Memory at other sizes: the fit across traces, and Grappler's estimate."""
