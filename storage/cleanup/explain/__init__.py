"""What only explanations need: `forecast` looks ahead in time, and `records` looks for records."""
