"""Puts the plans of retention and the cleaner into words, for `cordwood explain`.

`explaining` gathers the facts, and fills an `explanation` from `reasons`, for segments, and
`key_versions`, for one key's records. `limits` measures the way to the limits on size, `caveats`
qualifies the answer during a pause or a round, and `wording` writes sizes and times.
"""
