"""The bounded queue to the sinks, its thread, retention and exit."""
