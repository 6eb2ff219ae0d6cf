from tests.blackbox.security.conftest import _secured, secured

__all__ = ["_secured", "secured"]
