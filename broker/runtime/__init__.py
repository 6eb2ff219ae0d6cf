"""What every part runs on: threads, periodic jobs, logging and counters."""
