"""An image is built from the one before, and must equal one that is built from nothing."""

import random

from broker.config.loading import load
from broker.metadata.image import Image
from broker.metadata.store import Update
from broker.metadata.topics import TOPICS, Topic

NAMES = ["plain", "a.b", "a_b", "x.y_z", "x_y.z"]


def test_the_indexes_of_topics_follow_every_change():
    static, dice, rows = load(None, {}, {}), random.Random(1), {}
    image = Image(static, Update(0, {}), None)
    for revision in range(1, 300):
        name = dice.choice(NAMES)
        changes = {}
        for other in NAMES:  # names that collide never exist together
            if other.replace(".", "_") == name.replace(".", "_"):
                changes |= TOPICS.delete(other)
        if dice.random() < 0.7:
            changes |= TOPICS.put(name, Topic(name, name.encode() + bytes(revision % 2), (), {}))
        rows = {key: value for key, value in (rows | changes).items() if value}
        previous, before = image, dict(image.topics_by_id)
        image = Image(static, Update(revision, changes), previous)
        assert image.topics == Image(static, Update(revision, rows), None).topics
        assert image.topics_by_id == {topic.id: topic for topic in image.topics.values()}
        assert image.dotted_names == {n.replace(".", "_"): n for n in image.topics if "." in n}
        assert previous.topics_by_id == before
