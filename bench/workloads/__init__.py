"""What the brokers are given to do. Each function runs one round and checks its records."""
