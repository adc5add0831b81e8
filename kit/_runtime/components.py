"""Introspection of components: the features, steps, models and losses of a recipe, built in or user-defined."""

import dataclasses
import inspect
import re
from typing import Any


def get_component_name(component: Any) -> str:
    """Return the component's ``name`` attribute or, if it has none, its class name in snake case.

    A user's subclass of a built-in step does not inherit that step's name, which also names its unnamed columns.
    """
    component_class = component if isinstance(component, type) else type(component)
    name = getattr(component, "name", None)
    is_user_step = hasattr(component_class, "transform") and not is_built_in(component_class)
    built_in_names = [vars(base).get("name") for base in component_class.__mro__ if is_built_in(base)]
    is_inherited = is_user_step and "name" not in vars(component_class) and name in built_in_names
    if isinstance(name, str) and not is_inherited:
        return name
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", component_class.__name__).lower()


def get_component_summary(component: Any) -> str:
    """Return the first line of the component's docstring, or of the function that it wraps."""
    docstring = inspect.getdoc(getattr(component, "formula", component)) or ""
    return docstring.split("\n")[0]


def is_built_in(component: Any) -> bool:
    """Return whether a function, or an object's class, is defined in the kit."""
    return str(getattr(component, "__module__", "")).startswith("kit.")


def is_from_scikit_learn(component: Any) -> bool:
    """Return whether an object's class is defined in scikit-learn. A user's subclass is not."""
    return type(component).__module__.startswith("sklearn.")


def clone_component(component: Any, seed: int) -> Any:
    """Return an unfitted copy, in which each scikit-learn ``random_state`` of None is set to `seed`."""
    from sklearn.base import clone  # takes a second to import

    copy = clone(component, safe=False)
    if hasattr(copy, "get_params"):
        params = copy.get_params()
        unset_keys = [key for key, value in params.items() if key.endswith("random_state") and value is None]
        copy.set_params(**dict.fromkeys(unset_keys, seed))
    return copy


def declare_fitted_field() -> Any:
    """Declare a dataclass field that ``fit`` sets. It is no constructor argument, and is saved with the object."""
    return dataclasses.field(init=False, repr=False, compare=False)
