"""The native codec and the generated one, side by side and with no fallback between them."""

from functools import cache

from protocol.codec import COMPILED
from protocol.codec.generated import Generated
from protocol.codec.layout import layout_of
from protocol.errors import MalformedMessage, UnencodableMessage

REFUSED = "refused"


class Refusing:
    errors = None

    def decode(self, *_):
        return REFUSED

    encode = frame = decode


@cache
def both_codecs(cls, version):
    layout = layout_of(cls, version)
    generated = Generated(layout, cls.__name__)
    if not COMPILED:
        return generated, generated
    from protocol.codec._native import Codec

    return Codec(layout, Refusing()), generated


def agreed(cls, version, method, *arguments):
    """What both return, or REFUSED."""
    outcomes = []
    for codec in both_codecs(cls, version):
        try:
            outcomes.append(getattr(codec, method)(*arguments))
        except (MalformedMessage, UnencodableMessage):
            outcomes.append(REFUSED)
    native, generated = outcomes
    assert native == generated or repr(native) == repr(generated), version  # NaN equals nothing
    return native
