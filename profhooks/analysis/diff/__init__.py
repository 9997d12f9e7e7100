"""What changed between two jobs, whether it is more than noise, and the gate."""
