"""Imports the packages of an extra when they are first used."""

import importlib
from types import ModuleType


def import_text_extra(module: str, need: str) -> ModuleType:
    return import_extra(module, "text", need)


def import_extra(module: str, extra: str, need: str) -> ModuleType:
    """Returns a module of an extra. `need` begins the error, as in "Parquet files need pyarrow"."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        if error.name != module.partition(".")[0]:
            raise
        raise ImportError(f"{need}. Install it with: pip install 'tfinput[{extra}]'") from error
