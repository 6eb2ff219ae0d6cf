"""The daemon.

Begin with `server`, which builds the parts, hands each what it uses, and starts and stops them. A
request comes in by `network`, and `requests` takes it to its handler in `api`. Handlers act on
`replicas`, `coordinators` and `metadata`. `cleanup` and `cluster` work in the background, and
`admin` and `cli` are for operators. `services` bundles the five parts that coordinators, cleanup
and the cluster all build on. `standalone` takes the place of `cluster` on a single node, which
loads nothing of that. Imports run down the layers that `pyproject.toml` lists.
"""
