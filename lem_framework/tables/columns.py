"""Column names, and the assignment of a header's columns to variables, result fields and outputs."""

import difflib
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence

import attrs

from lem_framework.errors import ProblemError
from lem_framework.problem.space import Space

MARGIN_PREFIX, OBJECTIVE_PREFIX, FRONT_COLUMN = "margin: ", "objective: ", "pareto: optimal"
DERIVED_PREFIXES = (MARGIN_PREFIX, OBJECTIVE_PREFIX, FRONT_COLUMN)
"""The columns of an export that follow from the outputs, and are not read back."""

_FORMULA_PREFIXES = tuple("=+-@\t\r＝＋－＠")
_UNIT_SUFFIX = re.compile(r"[(\[（][^()\[\]（）]*[)\]）]\s*$")
_COMPONENT_NAME = re.compile(r"(.+)\[(\d{1,6})\]\s*(?:[(\[][^()\[\]]*[)\]])?", re.DOTALL)
_CONSTRAINT_NAME = re.compile(r"(?:result)*constraint(\d{1,6})")
_ROLES = ("value", "status", "reason", "feasible", "detail")
_MIN_SIMILARITY = {"constraint": 0.9, "value": 0.8, "status": 0.8, "feasible": 0.85}  # `constant` has 0.89.


def escape_formula(cell: str) -> str:
    """Prefix `cell` with an apostrophe if a spreadsheet would evaluate it as a formula."""
    return f"'{cell}" if cell.lstrip(" ").startswith(_FORMULA_PREFIXES) else cell


def unescape_formula(cell: str) -> str:
    """Invert `escape_formula`."""
    return cell[1:] if escape_formula(cell[1:]) == cell else cell


def normalize_text(text: str) -> str:
    """Normalize the letter case, the whitespace and the Unicode form of `text`."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().removeprefix("'").split())


def _normalize_name(name: str) -> str:
    return re.sub(r"[ _-]", "", normalize_text(name))


@attrs.frozen
class ColumnLayout:
    """The column index of each variable, result field and output."""

    variables: dict[str, int]
    value: int | None
    status: int | None
    reason: int | None
    constraints: list[int]
    feasible: int | None
    detail: int | None
    outputs: dict[str, int]
    """The additional outputs, which the problem does not declare."""
    named_outputs: dict[str, int | list[int]]
    """The declared outputs. A list has the column of each component."""
    is_export: bool
    """Whether the value, the feasibility and some failures may have been derived under another specification."""

    @property
    def named_output_indices(self) -> list[int]:
        entries = self.named_outputs.values()
        return [index for entry in entries for index in (entry if isinstance(entry, list) else [entry])]


class _NameIndex:
    """Finds the name that a header cell denotes, ignoring letter case, spacing and a trailing unit."""

    def __init__(self, names: Sequence[str]) -> None:
        self._name_by_cell = {cell: name for name in names for cell in (escape_formula(name), name)}
        self.names_by_key: dict[str, list[str]] = defaultdict(list)
        for name in names:
            self.names_by_key[_normalize_name(name)].append(name)

    def find_name(self, cell: str) -> str | None:
        if (name := self._name_by_cell.get(cell, self._name_by_cell.get(cell.strip()))) is not None:
            return name
        names = (
            self.names_by_key.get(_normalize_name(cell))
            or self.names_by_key.get(_normalize_name(_UNIT_SUFFIX.sub("", cell)))
            or []
        )
        return names[0] if len(names) == 1 else None


class ColumnNames:
    """The column names of the tables of one space, with the declared `output_names`."""

    def __init__(self, space: Space, output_names: Iterable[str] = ()) -> None:
        self._output_names = [name for name in output_names if name != "value"]
        self._variables, self._outputs = _NameIndex(space.names), _NameIndex(self._output_names)

    def get_output_name(self, name: str) -> str:
        """Return the column name of the output `name`, prefixed if it would be parsed as something else."""
        return f"output_{name}" if self.is_reserved(name) else name

    def get_result_name(self, name: str) -> str:
        """Return the column name of the result field `name`, prefixed if a variable has that name."""
        while _normalize_name(name) in self._variables.names_by_key:
            name = f"result_{name}"
        return name

    @property
    def id_name(self) -> str:
        """The name of the column of trial ids, prefixed if a variable or a declared output is called `id`."""
        return self.get_result_name("result_id" if "id" in self._outputs.names_by_key else "id")

    def is_recognized(self, name: str) -> bool:
        """Return whether a column called `name` is parsed as a variable or a result field."""
        return self.find_variable(name) is not None or self._find_role(name) is not None

    def find_variable(self, cell: str) -> str | None:
        """Return the variable that the header `cell` names, ignoring a trailing unit, or None."""
        return None if cell.startswith(DERIVED_PREFIXES) else self._variables.find_name(cell)

    def parse_header(self, header: Sequence[str]) -> ColumnLayout:
        variables = _assign_roles(header, [self.find_variable(cell) for cell in header])
        assigned_indices = set(variables.values())
        role_indices = _assign_roles(
            header, [None if index in assigned_indices else self._find_role(cell) for index, cell in enumerate(header)]
        )
        constraint_numbers = sorted(int(role) for role in role_indices if role.isdigit())
        if constraint_numbers and constraint_numbers[-1] > len(constraint_numbers):
            missing_number = min(set(range(1, constraint_numbers[-1])) - set(constraint_numbers))
            raise ProblemError(
                f"there is a column for constraint_{constraint_numbers[-1]} but none for constraint_{missing_number}"
            )
        constraints = [role_indices[str(number)] for number in constraint_numbers]
        assigned_indices.update(role_indices.values())
        is_export = False
        for index, cell in enumerate(header):
            if cell.startswith(DERIVED_PREFIXES) or (
                cell == self.get_result_name("action") and "feasible" in role_indices
            ):
                assigned_indices.add(index)
                is_export = True
        named_outputs, output_indices = self._assign_named_outputs(header, assigned_indices)
        missing_outputs = [] if is_export else [name for name in self._output_names if name not in named_outputs]
        outputs: dict[str, int] = {}
        for index, cell in enumerate(header):
            if index in assigned_indices or index in output_indices or not cell.strip():
                continue
            if similar_name := _find_similar_output(cell, missing_outputs):
                expected = repr(self.get_output_name(similar_name))
                raise ProblemError(
                    f"column {index + 1} is named {cell.strip()!r}. Did you mean the output {expected}? "
                    f"If it is another quantity, add a column {expected}, which may be empty"
                )
            if (role := _find_similar_role(cell)) and role not in role_indices:
                expected = (
                    "'constraint_1', 'constraint_2', …" if role == "constraint" else repr(self.get_result_name(role))
                )
                raise ProblemError(
                    f"column {index + 1} is named {cell.strip()!r}. Did you mean {expected}? "
                    f"If it is an additional output, name it {'output_' + cell.strip()!r}"
                )
            name = self._parse_output_name(cell)
            outputs[f"{name}_{index + 1}" if name in outputs else name] = index
        roles = {role: role_indices.get(role) for role in _ROLES}
        return ColumnLayout(
            variables,
            constraints=constraints,
            outputs=outputs,
            named_outputs=named_outputs,
            is_export=is_export,
            **roles,
        )

    def _assign_named_outputs(
        self, header: Sequence[str], assigned_indices: set[int]
    ) -> tuple[dict[str, int | list[int]], set[int]]:
        """Return the column or the component columns of each declared output in `header`, and all their indices."""
        roles: list[str | None] = [None] * len(header)
        components: dict[str, tuple[str, int]] = {}
        for index, cell in enumerate(header if self._output_names else ()):
            if index not in assigned_indices:
                text = self._parse_output_name(cell)
                match = None if text in self._output_names else _COMPONENT_NAME.fullmatch(text)
                if match and (name := self._outputs.find_name(match[1])):
                    roles[index] = role = f"{name}[{int(match[2])}]"
                    components[role] = name, int(match[2])
                else:
                    roles[index] = self._outputs.find_name(text)
        indices = _assign_roles(header, roles)
        outputs: dict[str, int | list[int]] = {role: index for role, index in indices.items() if role not in components}
        for role, (name, position) in sorted(components.items(), key=lambda item: item[1]):
            if isinstance(columns := outputs.setdefault(name, []), int):
                raise ProblemError(f"there are columns for both {name!r} and {role!r}. Keep one form")
            if position != len(columns):
                raise ProblemError(f"there is a column for {role} but none for {name}[{len(columns)}]")
            columns.append(indices[role])
        return outputs, set(indices.values())

    def is_reserved(self, name: str) -> bool:
        """Return whether an output called `name` needs the prefix `output_` in a header."""
        is_similar = name.startswith(DERIVED_PREFIXES) or _find_similar_role(name) == "constraint"
        return is_similar or self.is_recognized(name) or name == self.get_result_name("action")

    def _parse_output_name(self, cell: str) -> str:
        name = unescape_formula(cell.strip())
        for known_name in (self.id_name, "standard_error"):
            if _normalize_name(_UNIT_SUFFIX.sub("", name)) == _normalize_name(known_name):
                return known_name
        unprefixed_name = name.removeprefix("output_")
        return unprefixed_name if self.is_reserved(unprefixed_name) else name

    def _find_role(self, cell: str) -> str | None:
        key = _normalize_name(_UNIT_SUFFIX.sub("", cell))
        if match := _CONSTRAINT_NAME.fullmatch(key):
            return str(int(match[1]))
        return next((role for role in _ROLES if key in (role, _normalize_name(self.get_result_name(role)))), None)


def _find_similar_output(cell: str, names: Sequence[str]) -> str | None:
    """Return the one of `names` that the header `cell` misspells, or extends as in `gain_dB` and `Mean gain`."""
    text = normalize_text(_UNIT_SUFFIX.sub("", cell[:100]))
    key, words = _normalize_name(text), re.split(r"[\W_]+", text)
    names_by_key = {_normalize_name(name): name for name in names}
    matches = difflib.get_close_matches(key, names_by_key, n=1, cutoff=0.8)
    matches += [other for other in names_by_key if other in words or sorted(other) == sorted(key)]
    return names_by_key[matches[0]] if matches else None


def _find_similar_role(cell: str) -> str | None:
    """Return the reserved column name that the header `cell` equals or misspells, if any."""
    key = _normalize_name(_UNIT_SUFFIX.sub("", cell[:100])).removeprefix("result")
    first_word = re.split(r"[\W\d_]", normalize_text(cell[:100]))[0]
    for role, cutoff in _MIN_SIMILARITY.items():
        words = [key.rstrip("0123456789"), first_word] if role == "constraint" else [key]
        if difflib.get_close_matches(role, words, cutoff=cutoff) or sorted(role) in map(sorted, words):
            return role
    return None


def _assign_roles(header: Sequence[str], roles: Sequence[str | None]) -> dict[str, int]:
    """Return the column index of each role. If several columns match one, the exact name takes precedence."""
    indices_by_role = defaultdict(list)
    for index, role in enumerate(roles):
        if role is not None:
            indices_by_role[role].append(index)
    for role, indices in indices_by_role.items():
        if len(indices) > 1:
            exact_matches = [index for index in indices if header[index].strip() == role]
            if len(exact_matches) != 1:
                first, second = indices[:2]
                raise ProblemError(
                    f"columns {first + 1} ({header[first]!r}) and {second + 1} ({header[second]!r}) "
                    "have the same meaning"
                )
            indices_by_role[role] = exact_matches
    return {role: indices[0] for role, indices in indices_by_role.items()}
