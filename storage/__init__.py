"""One partition's files, and what is done to them. No sockets and no event loop.

From the bottom: `fs` touches the disk, a `segment` is a file of batches with its indexes, and a
`log` is a row of segments. `journal` makes appends durable, and `recovery` opens a log again. A
`directory` holds many logs, and `cleanup` removes their old records. `remote` copies segments
to a bucket. `clock` and `config` are passed in.
"""
