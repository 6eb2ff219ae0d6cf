"""Several brokers as one cluster. Nothing here is loaded unless etcd is configured."""
