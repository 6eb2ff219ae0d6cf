from protocol.codec.frames import frame_size as frame_size
from protocol.codec.frames import id_if_repeated as id_if_repeated
from protocol.codec.generated import Generated
from protocol.codec.layout import Layout

class Codec(Generated):
    def __init__(self, layout: Layout, generated: Generated) -> None: ...
