"""AlterReplicaLogDirs."""

import pytest

from protocol.errors import ErrorCode
from protocol.messages.alter_replica_log_dirs import (
    AlterReplicaLogDir,
    AlterReplicaLogDirsRequest,
    AlterReplicaLogDirTopic,
)


def move(client, path, topic, index=0):
    directory = AlterReplicaLogDir(str(path), [AlterReplicaLogDirTopic(topic, [index])])
    return client.call(AlterReplicaLogDirsRequest([directory])).results[0].partitions[0].error_code


@pytest.mark.one_node
def test_a_replica_may_stay_where_it_is(broker, client, topic):
    assert move(client, broker.data_dir, topic) == ErrorCode.NONE
    assert move(client, broker.data_dir, topic, 1) == ErrorCode.UNKNOWN_TOPIC_OR_PARTITION
    assert move(client, broker.data_dir / "elsewhere", topic) == ErrorCode.LOG_DIR_NOT_FOUND


@pytest.mark.cordwood_only("Kafka moves it")
def test_a_move_to_another_directory_is_refused(start_broker, tmp_path):
    broker = start_broker({"log.dirs": f"{tmp_path / 'a'},{tmp_path / 'b'}"})
    topic = (client := broker.connect()).create_topic()
    for path in broker.data_dirs:
        is_home = (path / f"{topic}-0").exists()
        assert move(client, path, topic) == (0 if is_home else ErrorCode.POLICY_VIOLATION)
    assert broker.events("move refused: a replica cannot change its directory")
