"""Every declared message, and seeded random instances of any of them."""

import importlib
import pkgutil
import struct
from functools import cache

import protocol.messages
from protocol.api_keys import PRIVATE_APIS, ApiKey
from protocol.codec import Message, Request
from protocol.codec.declare import FIRST_OWN_TAG, Fixed
from protocol.codec.layout import Array, Blob, layout_of

MODULES = [
    importlib.import_module(f"protocol.messages.{module.name}")
    for module in pkgutil.iter_modules(protocol.messages.__path__)
    if ApiKey.__members__.get(module.name.upper()) not in PRIVATE_APIS  # which no oracle knows
]

MESSAGES = {
    name: cls
    for module in MODULES
    for name, cls in vars(module).items()
    if isinstance(cls, type) and issubclass(cls, Message) and cls.__module__ == module.__name__
}

# Each request class with its response class.
APIS = {
    cls: MESSAGES[name.removesuffix("Request") + "Response"]
    for name, cls in MESSAGES.items()
    if issubclass(cls, Request)
}

_layout_of = cache(layout_of)


def random_message(cls, version, rng, choices=None):
    """A message that survives a round trip at `version`: what the version lacks is at its default.

    `choices` steers towards values that mean something to a broker. It maps a field's name, bare
    ("topic_id") or with its struct ("FetchTopic.topic"), to a function of `rng` giving the value.
    """
    return _struct(_layout_of(cls, version), rng, choices or {})


def _struct(layout, rng, choices):
    values = {}
    for field in layout.inline + layout.tagged:
        choose = choices.get(f"{layout.cls.__name__}.{field.name}") or choices.get(field.name)
        if choose:
            values[field.name] = choose(rng)
        elif field.tag is not None and (field.tag >= FIRST_OWN_TAG or rng.random() < 0.4):
            continue
        elif field.nullable and rng.random() < 0.25:
            values[field.name] = None
        else:
            values[field.name] = _value(field.shape, rng, choices)
    return layout.cls(**values)


def _value(shape, rng, choices):
    match shape:
        case Fixed("?"):
            return rng.random() < 0.5
        case Fixed("16s"):
            return rng.randbytes(16)
        case Fixed("d"):
            return rng.uniform(-1e9, 1e9)
        case Fixed(format):
            return _integer(format, rng)
        case Blob.STRING:
            return "".join(rng.choices("abcXYZ09._- é木🪵", k=_length(rng)))
        case Blob.BYTES:
            return rng.randbytes(_length(rng))
        case Blob.RECORDS:
            return memoryview(rng.randbytes(_length(rng)))
        case Array(element):
            count = _length(rng) if isinstance(element, Fixed) else rng.choice((0, 1, 1, 2, 2))
            return [_value(element, rng, choices) for _ in range(count)]
    return _struct(shape, rng, choices)


def _integer(format, rng):
    bits = 8 * struct.calcsize(">" + format)
    low = 0 if format.isupper() else -(2 ** (bits - 1))
    high = low + 2**bits - 1
    if rng.random() < 0.5:
        return rng.randint(low, high)
    return rng.choice((low, max(low, -1), 0, 1, 2, high))


def _length(rng):
    """Mostly short; sometimes either side of where a compact length takes a second byte."""
    return rng.choice((126, 127, 128)) if rng.random() < 0.04 else rng.randrange(6)
