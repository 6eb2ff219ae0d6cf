"""Several brokers as one cluster. Nothing here is loaded unless etcd is configured.

Begin with `membership`, which joins the cluster, starts the parts below, and leaves it again.

- etcd: `etcd` makes the calls, `etcd_errors` words their failures, and `store` turns a prefix into
  the metadata store. `registration` keeps this broker's lease.
- Which cluster: `identity` decides whether this broker may join, by its data directories and by
  the copy of the metadata that `local_copy` keeps. `fill_etcd` uploads a stopped broker's copy.
- Leaders: `active_controller` elects them, `in_sync` keeps a leader's in-sync sets, and
  `reporting` tells both how far this broker's logs have come. The rules are in `broker.metadata`.
- Followers: `fetchers` gives each leader a `fetcher`, and `follower` applies its answers to a log.
  `producer_state` and `lost_offsets` serve a replica that starts over or has lost records.
- `peers` connects to other brokers, for fetchers, `transactions` and the `ends` that lag needs.
- `status` has the cluster's metrics, and its reasons to be unwell.
- `local` runs a whole cluster on one machine, for `cordwood cluster local`.
"""
