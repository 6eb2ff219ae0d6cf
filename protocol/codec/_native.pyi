from protocol.codec.generated import Generated
from protocol.codec.layout import Layout

class Codec(Generated):
    def __init__(self, layout: Layout, generated: Generated) -> None: ...
