"""The core imports no plugin, and standard plugins use only the API that third-party plugins have."""

import ast
import subprocess
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from lem_framework.plugin_manager import load_plugins
from lem_framework.plugin_manager.presets import PRESETS

ROOT = Path(__file__).parents[2]
STANDARD_MANIFESTS = sorted(ROOT.glob("plugins/*/pyproject.toml"))
PACKAGES = sorted([*ROOT.glob("plugins/*/lem_*"), *ROOT.glob("contrib/*/lem_*")])


def read_project_table(manifest):
    return tomllib.loads(manifest.read_text("utf-8"))["project"]


def get_entry_points(manifest):
    return read_project_table(manifest).get("entry-points", {}).get("lem_framework", {})


def iterate_imports(package):
    """Yield the dotted name of everything that `package` imports."""
    for file in package.rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_text("utf-8"))):
            if isinstance(node, ast.Import | ast.ImportFrom):
                prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                yield from (prefix + alias.name for alias in node.names)


@pytest.fixture(scope="module")
def distributions():
    return packages_distributions()


@pytest.mark.parametrize("manifest", STANDARD_MANIFESTS, ids=lambda manifest: manifest.parent.name)
def test_root_bundles_plugin_and_its_dependencies(manifest):
    plugin, root = read_project_table(manifest), read_project_table(ROOT / "pyproject.toml")
    minimum_versions = dict.fromkeys(["lem-framework", "lem-models"], root["version"])
    minimum_versions |= dict(line.split(">=") for line in root["dependencies"])
    assert all(
        minimum_versions[requirement.name] in requirement.specifier
        for requirement in map(Requirement, plugin["dependencies"])
    )
    for name, target in get_entry_points(manifest).items():
        loaded = load_plugins(name)[name]
        assert (loaded.name, type(loaded).__name__) == (name, target.partition(":")[2])
    assert (manifest.parent / plugin["name"].replace("-", "_") / "py.typed").exists()


def test_presets_and_manual_match_standard_plugins():
    standard_names = {name for manifest in STANDARD_MANIFESTS for name in get_entry_points(manifest)}
    assert {name for preset in PRESETS.values() for name in preset} <= {"core", *standard_names}
    assert not [name for name in standard_names if f"`{name}`" not in (ROOT / "docs/plugins.md").read_text("utf-8")]


@pytest.mark.parametrize("package", PACKAGES, ids=lambda package: package.name)
def test_plugin_imports_are_public(package, distributions):
    manifests = (package.parent / "pyproject.toml", ROOT / "pyproject.toml")
    declared = {
        Requirement(line).name for manifest in manifests for line in read_project_table(manifest)["dependencies"]
    }
    for name in iterate_imports(package):
        top_level, *submodules = name.split(".")
        if top_level.startswith("lem_"):
            assert top_level in (package.name, "lem_framework", "lem_models"), name
            assert not any(part.startswith("_") for part in submodules), name
        elif top_level not in sys.stdlib_module_names:
            assert declared & {distribution.lower() for distribution in distributions[top_level]}, name


@pytest.mark.parametrize("package", PACKAGES, ids=lambda package: package.name)
def test_only_standard_plugins_declare_lem_models(package):
    """Other packages use the bundled copy: a declared dependency would make pip query an index for the name."""
    requirements = read_project_table(package.parent / "pyproject.toml")["dependencies"]
    is_standard_plugin = package.parents[1].name == "plugins" and package.name != "lem_models"
    imports_models = any(name.startswith("lem_models") for name in iterate_imports(package))
    assert ("lem-models" in {Requirement(line).name for line in requirements}) == (
        is_standard_plugin and imports_models
    )


def test_core_imports_no_plugin():
    plugins = {package.name for package in PACKAGES if package.parents[1].name == "plugins"}
    assert not {name.partition(".")[0] for name in iterate_imports(ROOT / "lem_framework")} & plugins


def test_core_import_defers_heavy_libraries():
    script = "import sys, lem_framework; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert not {"scipy", "pandas", "sklearn"} & set(loaded)
