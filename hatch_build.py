"""Build hooks that bundle the packages under plugins/ in the root wheel.

A wheel built from a checkout has them in a private directory that a .pth file appends to `sys.path`, so a separately
installed plugin takes precedence and shares no file with the bundle. `lem_framework/__init__.py` adds the directory
where .pth files are not processed. The sdist has only their manifests: its wheel is the core alone, whose entry points
still identify the distributions to install.
"""

import tempfile
import tomllib
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface
from hatchling.metadata.plugin.interface import MetadataHookInterface

ENTRY_POINT_GROUP = "lem_framework"
BUNDLE_DIRECTORY = "lem_framework_plugins"


class PluginMetadataHook(MetadataHookInterface):
    def update(self, metadata: dict[str, Any]) -> None:
        entry_points: dict[str, str] = {}
        for manifest in sorted(Path(self.root).glob("plugins/*/pyproject.toml")):
            entry_points |= (
                tomllib.loads(manifest.read_text("utf-8"))["project"].get("entry-points", {}).get(ENTRY_POINT_GROUP, {})
            )
        metadata["entry-points"] = {ENTRY_POINT_GROUP: entry_points}


class PluginBundleHook(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self._temporary_directory = tempfile.TemporaryDirectory()
        packages = sorted(path.parent for path in Path(self.root).glob("plugins/*/lem_*/__init__.py"))
        if not packages:
            return
        pth_file = Path(self._temporary_directory.name, f"{BUNDLE_DIRECTORY}.pth")
        if version == "editable":
            pth_file.write_text("".join(f"{package.parent}\n" for package in packages))
            build_data["force_include_editable"][str(pth_file)] = pth_file.name
        else:
            pth_file.write_text(f"{BUNDLE_DIRECTORY}\n")
            build_data["force_include"] |= {str(package): f"{BUNDLE_DIRECTORY}/{package.name}" for package in packages}
            build_data["force_include"][str(pth_file)] = pth_file.name

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self._temporary_directory.cleanup()
