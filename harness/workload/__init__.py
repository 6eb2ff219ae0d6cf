"""Real clients that keep working while brokers fail, and the checks on what they saw."""
