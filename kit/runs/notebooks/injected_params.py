"""Reading the settings that ``papermill -f PARAMS_FILE`` or ``-p KEY VALUE`` injects, one variable for each key."""

import ast
from collections.abc import Collection
from typing import Any

from kit.errors import InputError

PARAMETERS_CELL_VARIABLES = {"params", "data_dir", "out_dir", "changes"}
INJECTED_CELL_HEADER = "# Parameters\n"  # papermill starts the cell that it injects with this


def read_injected_params(keys: Collection[str]) -> dict[str, Any]:
    """Read settings from the variables of the running notebook, by searching IPython's history of executed cells.

    Parameters
    ----------
    keys : collection of str
        The top-level keys of the params.

    Returns
    -------
    dict
        The values, by name, of the variables in `keys` that the parameters cell assigns, and of all variables in the
        cell that papermill injects after it. `PARAMETERS_CELL_VARIABLES` are excluded. It is empty outside a notebook.
    """
    from IPython import get_ipython

    variables = getattr(get_ipython(), "user_ns", {})
    sources = variables.get("In", [])[1:]  # In[0] is a placeholder
    parameters_indices = [index for index, source in enumerate(sources) if _is_parameters_cell(source)]
    if not parameters_indices:
        return {}
    # Without a tagged cell, papermill injects its cell at the top, where the defaults then overwrite its values.
    if len(parameters_indices) == 1 and sources[0].startswith(INJECTED_CELL_HEADER):
        raise InputError("papermill's values were overwritten, as no cell is tagged `parameters`. Restore that tag.")

    parameters_source, *later_sources = sources[parameters_indices[-1] :]
    names = _list_assigned_names(parameters_source) & set(keys)
    if later_sources and later_sources[0].startswith(INJECTED_CELL_HEADER):
        # Unknown keys are included so that validation rejects them. papermill only warns of a misspelled key.
        names |= _list_assigned_names(later_sources[0])
    return {name: variables[name] for name in sorted(names - PARAMETERS_CELL_VARIABLES)}


def _is_parameters_cell(source: str) -> bool:
    return not source.startswith(INJECTED_CELL_HEADER) and _list_assigned_names(source) >= PARAMETERS_CELL_VARIABLES


def _list_assigned_names(source: str) -> set[str]:
    try:
        assignments = [node for node in ast.parse(source).body if isinstance(node, ast.Assign)]
    except SyntaxError:
        return set()
    return {target.id for node in assignments for target in node.targets if isinstance(target, ast.Name)}
