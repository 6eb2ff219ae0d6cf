"""Record batches (magic 2): the unit that producers send, segments hold and consumers receive."""
