"""What the cluster has decided: its topics, their partitions and dynamic settings.

A `store` holds keys: `sqlite` on a single node, and etcd in a cluster. `table` gives them types,
and `topics`, `brokers` and `reports` declare the main tables. `service` turns each write into a new
immutable `image`, which is all that readers see, and takes changes as functions of an image.

Those functions are in `controller` (topics, settings and producer ids, with `placement` and
`internal_topics`) and in `leadership` (leaders and in-sync sets, which `partition_updates` applies
to many partitions). `copies` compares a broker's own copy of the metadata with etcd's.
`balancing` plans moves of replicas, and `forgetting` removes a broker that has left.
`restoring` and `cleanup_pause` record what a restored backup must not do. `features` says
which protocol levels all brokers have, and `producer_ids` how old a producer is.
"""
