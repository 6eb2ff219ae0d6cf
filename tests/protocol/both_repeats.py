"""The native `Repeats` and its twin, side by side."""

from protocol import codec
from protocol.codec import repeats


def agreed_repeats(frames, header, max_size, decode):
    """Each request that both give, with its correlation id and where its frame ends."""
    outcomes = []
    for side in (codec, repeats):
        run = side.Repeats(memoryview(frames), header, max_size, decode)
        outcomes.append(
            [(each, run.correlation_id(n), run.size_of_first(n + 1)) for n, each in enumerate(run)]
        )
    native, twin = outcomes
    assert native == twin
    return native
