"""When to trace: steps and a clock in, yes or no out."""
