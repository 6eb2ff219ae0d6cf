"""Continuous backup and tiering. Nothing here is imported unless `cordwood.bucket.url` is set.

`backup` takes a `cut` of the logs after each interval, and saves it as a point. In a cluster,
`rounds` make the brokers' cuts fit together. `upkeep` removes what has expired or been erased.
`tiering` takes segments off the disk, and `new_replicas` start from those in the bucket.
`restoring` turns a point back into files, and `healing` mends a damaged segment. `building`
puts them together, and `status` tells how they fare.
"""
