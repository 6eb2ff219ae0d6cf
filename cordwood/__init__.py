"""cordwood: a Kafka broker that you can pip install.

from cordwood import Broker

with Broker() as broker:
    print(broker.bootstrap_servers)
"""

__version__ = "0.2.0"
__all__ = ["Broker", "BrokerError", "Cluster", "Config", "Fault", "Record"]

# The daemon and every pytest run import this package, so the kit loads when it is first named.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from cordwood._broker import Broker
    from cordwood._cluster import Cluster
    from cordwood._faults import Fault
    from cordwood._types import BrokerError, Config, Record
else:

    def __getattr__(name):
        if name not in __all__:
            raise AttributeError(f"module 'cordwood' has no attribute {name!r}")
        from cordwood import _broker, _cluster, _types

        return (vars(_types) | vars(_broker) | vars(_cluster))[name]

    def __dir__():
        return sorted({*globals(), *__all__})
