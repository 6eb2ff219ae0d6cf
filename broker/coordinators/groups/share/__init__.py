"""The members of share groups. What they do with records is in `coordinators.share`.

A `group` is rebuilt from its records. Members come and go with `heartbeat`, and `administration`
changes a group that has none.
"""
