"""What a running broker does about damaged files.

`scrub` looks for damage that no reader has met. `repairs` sets damage aside and accepts losses, and
has `lost_markers` end the transactions that a loss has left open. `health` lists what is wrong.
"""
