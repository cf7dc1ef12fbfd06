"""Choice, discovery and configuration of plugins."""

import sys
from typing import Literal

import attrs
import pytest

import lem_framework as lem
from lem_framework.plugin_manager import list_plugins, load_plugins, serialize_options
from lem_framework.plugin_manager.presets import PRESETS

PROBLEM = lem.Problem({"x": lem.Real(0, 1)}, lambda design: design["x"])
OBSERVER = """
import lem_framework as lem

class Plugin:
    '''Watches.'''

    @lem.hookimpl
    def lem_observe(self):
        pass
"""


@attrs.frozen(eq=False)
class Tunable:
    name = "tunable"

    size: int = attrs.field(default=3, validator=attrs.validators.ge(1))
    share: float | None = None
    eager: bool = False
    modes: tuple[Literal["a", "b"], ...] = ("a",)

    @lem.hookimpl
    def lem_observe(self):
        pass


def create_plugin(name, **hooks):
    return type("Plugin", (), {"name": name} | {hook: lem.hookimpl(body) for hook, body in hooks.items()})()


@pytest.fixture
def install_distribution(tmp_path, monkeypatch):
    """Creates a distribution's module and metadata, as an installer would."""
    modules = []

    def install_distribution(distribution, name, source=OBSERVER):
        modules.append(module := distribution.replace("-", "_"))
        (tmp_path / f"{module}.py").write_text(source)
        (metadata := tmp_path / f"{module}-1.2.dist-info").mkdir()
        (metadata / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {distribution}\nVersion: 1.2\n")
        (metadata / "entry_points.txt").write_text(f"[lem_framework]\n{name} = {module}:Plugin\n")

    monkeypatch.syspath_prepend(tmp_path)
    yield install_distribution
    monkeypatch.undo()
    for module in modules:
        sys.modules.pop(module, None)
    list_plugins()  # Clears the discovery cache.


@pytest.mark.parametrize(
    ("choice", "names"),
    [
        ([], []),
        ("probe, aq,", ["probe", "aq"]),
        (["aq,probe", "aq"], ["probe", "aq"]),
        ("aq,probe,-aq,-dci", ["probe"]),
        (["probe", Tunable(), "aq"], ["probe", "tunable", "aq"]),
        (None, [name for name in PRESETS["default"] if name != "core"]),
        ("paper,-probe,trimming", ["aq", "backtracking", "discretization", "randomize", "switching", "trimming"]),
    ],
)
def test_names_resolve_left_to_right(choice, names):
    assert list(load_plugins(choice)) == ["core", *names]


@pytest.mark.parametrize(
    ("choice", "message"),
    [
        ("triming", "unknown plugin 'triming'. Did you mean trimming"),
        ("Default", "Did you mean default"),
        ("default,-prob", "unknown plugin 'prob'. Did you mean probe"),
        ("-core", "only a plugin can be removed"),
        (3, "a list of names and of objects with hooks"),
        ("dci", "'dci' cannot act without a plugin that provides lem_learn. Try default,dci"),
        ([create_plugin("typo", lem_lern=lambda self: None)], "no hook 'lem_lern'. Did you mean lem_learn"),
        ([create_plugin("extra-argument", lem_learn=lambda self, data: None)], "'extra-argument' is invalid: .*data"),
        ([type("Bare", (), {"lem_learn": lambda self: None})()], "Mark each with @lem_framework.hookimpl"),
        ([create_plugin("core", lem_learn=lambda self: None)], "reserved for the core"),
    ],
)
def test_invalid_choice_raises(choice, message):
    with pytest.raises(lem.PluginError, match=message):
        lem.Optimizer(PROBLEM, plugins=choice)


def test_options_override_preset_and_round_trip():
    plugins = load_plugins(["paper", Tunable()], {"core": {"generation": 7}, "tunable": {"share": 1, "modes": ["b"]}})
    options = serialize_options(plugins)
    assert (options["core"]["generation"], options["core"]["population"]) == (7, 100)
    assert options["tunable"] == {"size": 3, "share": 1.0, "eager": False, "modes": ["b"]}
    assert serialize_options(load_plugins([*list(plugins)[:-1], Tunable()], options)) == options


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tunable": {"sise": 2}}, "'tunable' has no option 'sise'. Did you mean size"),
        ({"tunable": {"size": 2.5}}, "'size' must be int, not 2.5"),
        ({"tunable": {"size": True}}, "'size' must be int"),
        ({"tunable": {"size": 0}}, "'tunable': 'size' must be >= 1"),
        ({"tunable": {"eager": "no"}}, "'eager' must be bool"),
        ({"tunable": {"modes": "ab"}}, "'modes' must be"),
        ({"tunable": {"modes": ["c"]}}, "'modes' must be"),
        ({"tunable": 3}, "a table of options"),
        ({"ag": {}}, "unknown plugin 'ag'"),
    ],
)
def test_invalid_option_raises(options, message):
    with pytest.raises(lem.PluginError, match=message):
        load_plugins([Tunable()], options)


def test_broken_plugin_affects_only_its_runs(install_distribution):
    install_distribution("lem-broken", "broken", "import no_such_module")
    with pytest.raises(lem.PluginError, match=r"'broken' from lem-broken 1\.2 cannot be loaded: ModuleNotFoundError"):
        lem.optimize(PROBLEM, budget=3, plugins="aq,broken")
    assert len(lem.optimize(PROBLEM, budget=3).evaluations) == 3
    assert [info.name for info in list_plugins() if info.error] == ["broken"]


def test_installation_does_not_change_other_runs(install_distribution):
    before = {name: type(loaded) for name, loaded in load_plugins().items()}
    for number, name in enumerate(["watch", "aq", "default", "core"]):
        install_distribution(f"lem-external{number}", name)
    listed = {info.name: info for info in list_plugins()}
    assert {name: type(loaded) for name, loaded in load_plugins().items()} == before
    assert attrs.astuple(listed["watch"])[:5] == ("watch", "lem-external0 1.2", (), "Watches.", ("lem_observe",))


def test_duplicate_plugin_name_raises(install_distribution):
    install_distribution("lem-one", "twin")
    install_distribution("lem-two", "twin")
    with pytest.raises(lem.PluginError, match=r"lem-one 1\.2 and lem-two 1\.2 each have a plugin named 'twin'"):
        load_plugins("twin")


def test_plugins_and_options_are_documented():
    for info in list_plugins():
        assert info.summary, info
        assert all(option.doc for option in info.options), info
