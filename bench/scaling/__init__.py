"""How cordwood's costs grow: each size is measured on its own, and beside a tenth of it.

The goals are an idle broker under 1% of a core at every size, a producer's p99 beside
background work at most twice the quiet one, and no stall of the loop over 50 ms.
"""
