"""The write-ahead journal, by which one sync makes the writes to many logs durable.

`journal` collects what the logs of one data directory write, and offers the jobs that sync it and
free it again. `file` is one file of the journal, in the layout of `frames`. After a power cut,
`replay` writes the bytes back into their segments.
"""
