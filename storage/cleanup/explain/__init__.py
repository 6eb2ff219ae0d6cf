"""What only explanations need: looking ahead in time, and looking for records."""
