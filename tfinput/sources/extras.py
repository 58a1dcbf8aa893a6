"""Imports the packages of an extra when they are first used."""

import importlib
from typing import Any


def import_text_extra(module: str, need: str) -> Any:
    """Returns a module of the extra `text`. `need` begins the error, as in "Parquet files need pyarrow"."""
    try:
        return importlib.import_module(module)
    except Exception as error:
        if isinstance(error, ModuleNotFoundError) and error.name == module.partition(".")[0]:
            raise ImportError(f"{need}. Install it with: pip install 'tfinput[text]'") from error
        raise ImportError(
            f"{need}, which is installed but fails to import: {type(error).__name__}: {error}"
            + _remedy(error)
        ) from error


def _remedy(error: Exception) -> str:
    if isinstance(error, ModuleNotFoundError) and error.name == "pkg_resources":
        return ". Newer releases of setuptools lack that module. Run: pip install 'setuptools<80'"
    return ""
