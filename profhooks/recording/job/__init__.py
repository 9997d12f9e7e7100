"""Keeps the job log. Totals come from the clock; samples of the stack say what a total went on."""
