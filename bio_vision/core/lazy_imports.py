"""Postpones the large imports that a dependency makes for features that we do not use."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from importlib.machinery import PathFinder
from types import ModuleType
from typing import Any

from wrapt import LazyObjectProxy


class _PlaceholderModule(ModuleType):
    def __getattr__(self, name: str) -> Any:
        if sys.modules.get(self.__name__) is not self:
            return self.load_attribute(name)
        # The import system needs the path, and an AttributeError, to import a submodule.
        parent = import_module(self.__name__.rpartition(".")[0])
        spec = PathFinder.find_spec(self.__name__, parent.__path__)
        path = spec and spec.submodule_search_locations
        if path and name == "__path__":
            return path
        if name.startswith("__") or (path and PathFinder.find_spec(name, list(path))):
            raise AttributeError(name)
        return LazyObjectProxy(lambda: self.load_attribute(name), interface=Callable)

    def load_attribute(self, name: str) -> Any:
        self.unregister()
        return getattr(import_module(self.__name__), name)

    def unregister(self) -> None:
        if sys.modules.get(self.__name__) is self:
            del sys.modules[self.__name__]


@contextmanager
def defer_imports(*submodule_names: str) -> Iterator[None]:
    """In this context, a name from one of these modules is a proxy that imports it at first use.

    A module that is already imported is unaffected, and so is any import after the context.
    Python 3.15's lazy imports can replace this.
    """
    placeholders = [_PlaceholderModule(name) for name in submodule_names]
    for placeholder in placeholders:
        sys.modules.setdefault(placeholder.__name__, placeholder)
    try:
        yield
    finally:
        for placeholder in placeholders:
            placeholder.unregister()
