"""Distinguishes user-defined modules, which another process may be unable to import, from installed ones."""

import site
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType

import cloudpickle

INSTALL_DIRECTORIES = (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages())


def is_installed_module(module: ModuleType | None) -> bool:
    """Return whether `module` belongs to the kit, the standard library or an installed package."""
    name = getattr(module, "__name__", "__main__")
    if name == "__main__":
        return False
    package_name = name.split(".")[0]
    if package_name == "kit" or package_name in sys.stdlib_module_names:
        return True
    file_path = getattr(module, "__dict__", {}).get("__file__") or ""
    return "-packages" in file_path or file_path.startswith(INSTALL_DIRECTORIES)


def list_user_modules() -> list[ModuleType]:
    """List the imported modules that come from a file and are not installed, apart from ``__main__``."""
    modules = []
    for name, module in list(sys.modules.items()):
        if name == "__main__" or not isinstance(module, ModuleType):
            continue
        attributes = vars(module)  # getattr would trigger lazily loaded modules
        if attributes.get("__name__") == name and attributes.get("__file__") and not is_installed_module(module):
            modules.append(module)
    return modules


@contextmanager
def pickle_user_modules_by_value() -> Iterator[None]:
    """Within the block, make cloudpickle embed the code of the user's modules instead of their import paths."""
    registered_names = cloudpickle.list_registry_pickle_by_value()
    modules = {module for module in list_user_modules() if module.__name__ not in registered_names}
    for module in modules:
        cloudpickle.register_pickle_by_value(module)
    try:
        yield
    finally:
        for module in modules:
            cloudpickle.unregister_pickle_by_value(module)
