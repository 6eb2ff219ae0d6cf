"""What is done to the brokers. How long a fault lasts is a part of the seeded schedule."""

import os
import random
import signal
import time
from collections import Counter
from contextlib import ExitStack, contextmanager, suppress

from harness.brokers import BrokerProcess
from harness.links import ETCD
from harness.power import cut_power
from harness.waiting import wait_until
from harness.workload.running import BROKER_SETTINGS, Workload, chosen_seed

# Shorter than most faults, and longer than a busy machine's hiccups.
CLUSTER_SETTINGS = BROKER_SETTINGS | {
    "broker.session.timeout.ms": 3000,
    "replica.lag.time.max.ms": 3000,
    "leader.imbalance.check.interval.seconds": 5,
}


def survive_kills(broker, kills, kill=BrokerProcess.kill, **clients):
    """Most kills hit a broker at work. Some hit it as it recovers, and some as it shuts down."""
    dice = random.Random(seed := chosen_seed())
    with Workload([broker], seed, **clients) as workload:
        workload.wait_for_progress()
        for number in range(kills):
            if number % 5 == 4:
                workload.wait_for_progress()
            time.sleep(dice.uniform(0, 0.2 if dice.random() < 0.2 else 1.5))
            if dice.random() < 0.1:
                os.kill(broker.pid, signal.SIGTERM)
                time.sleep(dice.uniform(0, 0.05))
            kill(broker)
            broker.start()
        workload.check()
    return workload


def survive_faults(cluster, rounds, **clients):
    """`rounds(dice)` gives lists of faults. Those in a list overlap, and are healed in reverse."""
    dice, done = random.Random(seed := chosen_seed()), Counter()
    with Workload(list(cluster.brokers.values()), seed, **clients) as workload:
        workload.wait_for_progress()
        for faults in rounds(dice):
            with ExitStack() as healing:
                for fault in faults:
                    node = dice.choice([n for n, each in cluster.brokers.items() if each.running])
                    print(time.strftime("%X"), fault.__name__, node, flush=True)
                    healing.enter_context(fault(cluster, node))
                    done[fault.__name__] += 1
                    time.sleep(dice.uniform(0, 0.5) if dice.random() < 0.3 else dice.uniform(3, 5))
            if dice.random() < 0.6:  # or else the next fault hits the recovery from this one
                workload.wait_for_progress()
        wait_until_in_sync(cluster)
        workload.check()
    print(done.total(), "faults:", dict(done))
    return workload


def wait_until_in_sync(cluster):
    def lagging():
        for broker in cluster.brokers.values():
            with broker.connect() as client:
                for topic in client.metadata().topics:
                    for each in topic.partitions:
                        if len(each.isr_nodes) < len(each.replica_nodes):
                            return f"broker {broker.node_id} says of {topic.name}: {each}"
        return None

    with suppress(TimeoutError):
        wait_until(lambda: not lagging())
        return
    raise AssertionError(f"not back in sync: {lagging()}")


@contextmanager
def kill_broker(cluster, node):
    cluster.brokers[node].kill()
    yield
    cluster.start(node)


@contextmanager
def stop_broker(cluster, node):
    cluster.brokers[node].stop()
    yield
    cluster.start(node)


@contextmanager
def kill_all_brokers(cluster, _):
    for broker in cluster.brokers.values():
        broker.kill()
    yield
    cluster.start()


@contextmanager
def cut_all_power(cluster, _):
    cut_power(*cluster.brokers.values())
    yield
    cluster.start()


@contextmanager
def lose_disk(cluster, node):
    """Two copies of a record survive the loss of one disk, and not of a second before repair."""
    cluster.wipe(node)
    yield
    cluster.start(node)
    wait_until_in_sync(cluster)


@contextmanager
def kill_etcd(cluster, _):
    cluster.etcd.kill()
    yield
    cluster.etcd.start()


def pause_broker(cluster, node):
    return _paused(cluster.brokers[node])


def pause_etcd(cluster, _):
    return _paused(cluster.etcd)


def isolate_broker(cluster, node):
    return _cut(cluster, node, [ETCD, *cluster.brokers])


def cut_from_etcd(cluster, node):
    return _cut(cluster, node, [ETCD])


def cut_from_brokers(cluster, node):
    return _cut(cluster, node, cluster.brokers)


def cut_one_link(cluster, node):
    return _cut(cluster, node, [node % len(cluster.brokers) + 1])


# A broker cannot start without etcd, so what has to be healed first comes second.
FIRST = (kill_broker, stop_broker, lose_disk)
SECOND = (
    pause_broker,
    kill_etcd,
    pause_etcd,
    isolate_broker,
    cut_from_etcd,
    cut_from_brokers,
    cut_one_link,
)


def random_rounds(dice, faults):
    while faults > 0:
        first, second = dice.choice(FIRST), dice.choice(SECOND)
        alone = dice.choice((kill_all_brokers, kill_broker))
        pairs = [first, second], [first, kill_broker], dice.sample(SECOND, 2)
        chosen = dice.choice([[first], [second], [second], [alone], *pairs])
        faults -= len(chosen)
        yield chosen


@contextmanager
def _paused(process):
    pid = process.pid if process.running else None
    if pid:
        os.kill(pid, signal.SIGSTOP)
    yield
    if pid and process.running and process.pid == pid:
        os.kill(pid, signal.SIGCONT)


@contextmanager
def _cut(cluster, node, others):
    cluster.links.cut(*((node, other) for other in others if other != node))
    yield
    cluster.links.heal()
