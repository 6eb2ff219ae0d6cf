"""What the cluster has decided: its topics, their partitions and dynamic settings."""
