"""Record batches (magic 2): the unit that producers send, segments hold and consumers receive.

`batch` is the header, `record` what follows it, and `compression` the codecs. `builder` and
`markers` make batches. Loops over many records go through `kernel`, which is `_kernel` in C, or
else `python_kernel`.
"""
