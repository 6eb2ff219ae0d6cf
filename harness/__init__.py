"""What the tests and the benchmark share. Nothing here imports pytest."""
