from protocol.codec.generated import Generated
from protocol.codec.layout import Layout
from protocol.codec.repeats import Repeats as Repeats
from protocol.codec.repeats import frame_size as frame_size
from protocol.codec.repeats import id_if_repeated as id_if_repeated

class Codec(Generated):
    def __init__(self, layout: Layout, generated: Generated) -> None: ...
