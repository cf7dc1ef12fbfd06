"""Each installation method, in a virtual environment outside the checkout that has only LEM's dependencies."""

import contextlib
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import hatchling.build
import pytest
from uv import find_uv_bin

ROOT = Path(__file__).parents[2]
UV = find_uv_bin()


def run_command(*command, status=0, cwd=None):
    process = subprocess.run(command, capture_output=True, text=True, cwd=cwd, timeout=300)
    assert process.returncode == status, process.stdout + process.stderr
    return process


class VirtualEnvironment:
    def __init__(self, directory):
        self.directory, self.bin_directory = directory, directory / "bin"
        run_command(UV, "venv", "--python", sys.executable, directory, cwd=directory.parent)

    def run_program(self, program, *arguments, status=0):
        return run_command(self.bin_directory / program, *arguments, status=status, cwd=self.directory)

    def run_uv_pip(self, subcommand, *arguments):
        """Use uv, which is much faster than pip, in tests that do not depend on the installer."""
        return run_command(UV, "pip", subcommand, "--python", self.directory, *arguments, cwd=self.directory)

    def list_lem_entries(self):
        return sorted(path.name for path in self.directory.glob("lib/*/site-packages/*lem_*"))

    def check_example_runs(self, *arguments, program="lem-run"):
        process = self.run_program(
            program, "--example=pressure-vessel", "--budget=15", "--seed=1", "--json", *arguments
        )
        assert json.loads(process.stdout)["value"] > 6059

    def locate_package(self, package):
        script = f"import lem_framework, {package}; print({package}.__file__)"
        return Path(self.run_program("python", "-c", script).stdout.strip())


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    directory = tmp_path_factory.mktemp("checkout")
    for name in ("lem_framework", "plugins"):
        shutil.copytree(ROOT / name, directory / name, ignore=shutil.ignore_patterns("__pycache__"))
    for file in filter(Path.is_file, ROOT.iterdir()):
        if file.name != ".git":
            shutil.copy(file, directory)
    for command in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "--message=all"]):
        run_command("git", "-c", "user.name=test", "-c", "user.email=test@example.org", *command, cwd=directory)
    return directory


@pytest.fixture(scope="module")
def wheels(checkout, tmp_path_factory):
    """Wheel paths by package name. The core's wheel is built from its sdist, as by `uv build --all-packages`."""
    output_directory = tmp_path_factory.mktemp("dist")
    run_command(UV, "build", "--python", sys.executable, "--out-dir", output_directory, cwd=checkout)
    for plugin_directory in checkout.glob("plugins/*"):
        with contextlib.chdir(plugin_directory):
            hatchling.build.build_wheel(str(output_directory))
    return {wheel.name.partition("-")[0]: wheel for wheel in output_directory.glob("*.whl")}


@pytest.fixture(scope="module")
def shared_environment(checkout, tmp_path_factory):
    environment = VirtualEnvironment(tmp_path_factory.mktemp("outside") / "venv")
    environment.run_uv_pip("install", "--no-sources", checkout, "pip", "pytest")
    return environment


@pytest.fixture
def environment(shared_environment, monkeypatch):
    """The shared environment with all LEM distributions uninstalled."""
    monkeypatch.delenv("PYTHONPATH", raising=False)
    entries = shared_environment.list_lem_entries()
    if distributions := [name.partition("-")[0] for name in entries if name.endswith(".dist-info")]:
        shared_environment.run_uv_pip("uninstall", *distributions)
    assert not shared_environment.list_lem_entries()
    return shared_environment


def test_pip_installs_core_and_standard_plugins_from_git(environment, checkout):
    environment.run_program("pip", "install", "--no-compile", f"git+file://{checkout}")
    environment.check_example_runs()


def test_pip_target_install_from_directory_runs_through_pythonpath(environment, checkout, tmp_path, monkeypatch):
    target_directory = tmp_path / "target"
    environment.run_program("pip", "install", "--no-compile", "--no-deps", "--target", target_directory, checkout)
    monkeypatch.setenv("PYTHONPATH", str(target_directory))
    environment.check_example_runs(program=target_directory / "bin/lem-run")
    script = """
import lem_framework as lem
import lem_models
from lem_aq import AQ

problem = lem.Problem({"x": lem.Real(0, 1)}, lambda design: AQ().maxstar + len(lem_models.__name__))
print(lem.optimize(problem, 4, workers=2, plugins=["default", AQ(maxstar=5)], journal=False).value)
"""
    assert float(environment.run_program("python", "-c", script).stdout) == 13

    environment.run_uv_pip("install", "--no-sources", checkout)
    assert environment.locate_package("lem_aq").is_relative_to(target_directory)


def test_wheels_install_and_uninstall_separately(environment, wheels):
    environment.run_uv_pip("install", "--no-index", wheels["lem_framework"])
    process = environment.run_program("lem-run", "--example", "pressure-vessel", "--plugins", "aq", status=2)
    assert "plugin 'aq' is not installed. Install the wheel of lem-aq" in process.stderr

    environment.run_uv_pip("install", "--no-index", *wheels.values())
    environment.check_example_runs()

    environment.run_uv_pip("uninstall", "lem-trimming")
    environment.check_example_runs("--plugins", "aq,backtracking,contrast-set")


def test_separately_installed_plugin_shadows_bundled_copy(environment, checkout, wheels):
    environment.run_uv_pip("install", "--no-sources", checkout, wheels["lem_aq"])
    assert "lem_framework_plugins" not in environment.locate_package("lem_aq").parts
    environment.run_uv_pip("uninstall", "lem-aq")
    assert "lem_framework_plugins" in environment.locate_package("lem_aq").parts


def test_tutorial_plugin_installs_and_passes_its_tests(environment, checkout, run_page, monkeypatch):
    environment.run_uv_pip("install", "--no-sources", checkout)
    monkeypatch.setenv("PATH", str(environment.bin_directory), prepend=os.pathsep)
    run_page(ROOT / "docs/writing-a-plugin.md")
    assert "lem_differences-0.1.0.dist-info" in environment.list_lem_entries()
    assert len(Path("lem_differences.py").read_text().splitlines()) < 30
