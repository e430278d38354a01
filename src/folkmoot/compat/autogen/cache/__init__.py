from folkmoot.compat.aliases import missing_names
from folkmoot.compat.autogen.cache.cache import AbstractCache, Cache

__getattr__ = missing_names(__name__)
__all__ = ["AbstractCache", "Cache"]
