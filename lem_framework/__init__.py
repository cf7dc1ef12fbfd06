"""LEM: an optimizer for expensive black boxes that learns rules about good and failing designs."""

import importlib.util
import sys
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from lem_framework._exports import *  # noqa: F403
else:
    # Imports are deferred (PEP 562) so that `lem-run` can handle Ctrl-C before NumPy loads.

    def __getattr__(name: str) -> object:
        if name.isidentifier() and not name.startswith("_") and importlib.util.find_spec(f"{__name__}.{name}"):
            return importlib.import_module(f"{__name__}.{name}")
        exports = importlib.import_module(f"{__name__}._exports")
        if name != "__all__" and name not in exports.__all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return globals().setdefault(name, getattr(exports, name))

    def __dir__() -> list[str]:
        return sorted({*globals(), *__getattr__("__all__")})


def _add_bundle_to_path() -> None:
    """Make the bundled plugins importable where the wheel's .pth file is not processed, as on PYTHONPATH.

    They go after separately installed plugins, but before the bundle of any other installation of LEM.
    """
    bundle = Path(__file__).parents[1] / "lem_framework_plugins"
    index = next((index for index, entry in enumerate(sys.path) if Path(entry).name == bundle.name), len(sys.path))
    if bundle.is_dir() and sys.path[index : index + 1] != [str(bundle)]:
        sys.path.insert(index, str(bundle))


_add_bundle_to_path()
