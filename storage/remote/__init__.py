"""Objects in a bucket.

The `copier` cuts segments into `pieces`, and sends them to the `bucket` in packs. `points` say
which pieces make up each log, and a broker's `history` is its series of points. The `sweep` removes
the packs that no point needs. No object is ever written twice, so writers need no lock. A
`tiered` segment reads its pieces through the `cache`.
"""
