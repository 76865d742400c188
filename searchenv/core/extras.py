"""Optional dependencies are imported on use, and their absence names the extra to install."""

import importlib
from importlib import metadata
from typing import Any

from searchenv.core.errors import ConfigError


def require(module: str, *, extra: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ConfigError(
            f"this needs {module}, which did not import ({error}); "
            f"install searchenv's '{extra}' extra: pip install '.[{extra}]' in the checkout"
        ) from error


def installed_version(package: str) -> str:
    """Empty if it is not installed."""
    try:
        return metadata.version(package) or ""
    except metadata.PackageNotFoundError:
        return ""
