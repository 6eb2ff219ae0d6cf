from broker.config.reloading import Reloader
from broker.security.status import SecurityStatus
from broker.security.tls import Tls


def tls_for(settings):
    static = settings._static
    return Tls(settings, Reloader(static, lambda: static), SecurityStatus())
