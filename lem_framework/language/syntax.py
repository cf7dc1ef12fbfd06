"""A precedence-climbing parser from tokens to a syntax tree. It does not resolve variables."""

import ast
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from lem_framework.errors import ProblemError
from lem_framework.language.tokens import Token, make_syntax_error, tokenize

MAX_DEPTH = 50

_IF, _OR, _AND, _NOT, _COMPARE, _CHOICES, _RANGE, _SUM, _PRODUCT, _SIGN, _POWER = range(1, 12)
_RELATIONS = ("<", "<=", ">", ">=", "==", "!=", "in", "not in")
_PRECEDENCE = {
    "if": _IF, "implies": _IF, "or": _OR, "and": _AND, **dict.fromkeys(_RELATIONS, _COMPARE), "v": _CHOICES,
    "..": _RANGE, "+": _SUM, "-": _SUM, "*": _PRODUCT, "/": _PRODUCT, "%": _PRODUCT, "**": _POWER,
}  # fmt: skip
# A sequence of these operators is one n-ary node, so that the depth of a sum is independent of its length.
_NARY_NODE_KINDS = {"or": "or", "and": "and", "v": "v", "*": "*", "+": "sum", "-": "sum"} | dict.fromkeys(
    _RELATIONS, "compare"
)
_ESCAPE = re.compile(r"\\(?:[\\'\"nrt]|x[0-9a-f]{2}|u[0-9a-f]{4}|U00(?:0[0-9a-f]|10)[0-9a-f]{4})")


class Node(NamedTuple):
    kind: str
    start: int
    end: int
    value: Any = None
    """A literal's value, a name, or the operators of an n-ary node."""
    children: tuple["Node", ...] = ()
    depth: int = 0


def parse_tree(text: str) -> Node:
    return _Parser(text).parse_text()


class _Parser:
    def __init__(self, text: str) -> None:
        self._text = text
        self._tokens = tokenize(text)
        self._position = 0
        self._depth = 0
        self._bracket_depth = 0

    def parse_text(self) -> Node:
        """Parse one expression, or the rules of a printed hypothesis."""
        self._accept_token("consequent")
        rules = [self._parse_expression()]
        while self._accept_token("consequent"):
            rules.append(self._parse_expression())
        self._expect_token("end", "an operator")
        return rules[0] if len(rules) == 1 else self._make_node("or", rules[0].start, rules)

    def _parse_expression(self, min_precedence: int = 0) -> Node:
        self._depth += 1
        if self._depth > MAX_DEPTH:
            raise self._make_depth_error(self._tokens[self._position].start)
        left = self._parse_operand()
        while _PRECEDENCE.get(operator := self._peek_operator(), 0) > min_precedence:
            left = (
                self._parse_nary(left, _NARY_NODE_KINDS[operator])
                if operator in _NARY_NODE_KINDS
                else self._parse_binary(left, operator)
            )
        self._depth -= 1
        return left

    def _peek_operator(self) -> str:
        token = self._tokens[self._position]
        if token.kind == "not" and self._tokens[self._position + 1].kind == "in":
            return "not in"
        if token.kind == "name" and token.text == "v":  # `or` between rules; a value separator within a rule.
            return "or" if not self._bracket_depth and self._tokens[self._position - 1].kind in ("]", ")") else "v"
        return token.kind

    def _parse_nary(self, first: Node, kind: str) -> Node:
        children, operators = [first], []
        while _NARY_NODE_KINDS.get(operator := self._peek_operator()) == kind:
            self._position += len(operator.split())
            operators.append(operator)
            children.append(self._parse_expression(_PRECEDENCE[operator]))
        return self._make_node(kind, first.start, children, tuple(operators))

    def _parse_binary(self, left: Node, operator: str) -> Node:
        self._position += 1
        if operator == "if":
            return self._make_node("if", left.start, [self._parse_expression(_IF), left, *self._parse_else()])
        right = self._parse_expression({"**": _PRODUCT, "implies": 0}.get(operator, _PRECEDENCE[operator]))
        return self._make_node("if" if operator == "implies" else operator, left.start, [left, right])

    def _parse_else(self) -> list[Node]:
        return [self._parse_expression()] if self._accept_token("else") else []

    def _parse_operand(self) -> Node:
        token = self._tokens[self._position]
        self._position += 1
        match token.kind:
            case "name" if self._accept_token("("):
                return self._make_node("call", token.start, self._parse_items(")"), token.text)
            case "name" | "quoted" | "number" | "string":
                return Node(token.kind, token.start, token.end, _decode_literal(token))
            case "-" | "+":
                return self._make_node("sign", token.start, [self._parse_expression(_SIGN)], token.kind)
            case "not":
                return self._make_node("not", token.start, [self._parse_expression(_NOT)])
            case "if":
                premise = self._parse_expression(_IF)
                self._expect_token("then", "`then`")
                return self._make_node("if", token.start, [premise, self._parse_expression(), *self._parse_else()])
            case "(":
                items = self._parse_items(")")
                is_group = len(items) == 1 and self._tokens[self._position - 2].kind != ","
                return self._make_node("group" if is_group else "tuple", token.start, items)
            case "[":
                self._bracket_depth += 1
                items = self._parse_items("]")
                self._bracket_depth -= 1
                return self._make_node("bracket", token.start, items)
        hint = ". Write |x| as abs(x)" if token.text == "|" else ""
        raise self._make_unexpected_token_error(token, "a variable, a number or a label", hint)

    def _parse_items(self, closing: str) -> list[Node]:
        items = []
        while not self._accept_token(closing):
            items.append(self._parse_expression())
            if not self._accept_token(","):
                self._expect_token(closing, f"`{closing}`")
                break
        return items

    def _make_node(self, kind: str, start: int, children: Sequence[Node], value: Any = None) -> Node:
        depth = 1 + max((child.depth for child in children), default=0)
        if depth > MAX_DEPTH:
            raise self._make_depth_error(start)
        return Node(kind, start, self._tokens[self._position - 1].end, value, tuple(children), depth)

    def _accept_token(self, kind: str) -> bool:
        found = self._tokens[self._position].kind == kind
        self._position += found
        return found

    def _expect_token(self, kind: str, expected: str) -> None:
        if not self._accept_token(kind):
            previous, token = self._tokens[self._position - 1 : self._position + 1]
            is_implicit_product = previous.kind in ("number", ")") and token.kind in ("name", "(")
            raise self._make_unexpected_token_error(
                token, expected, ". Write a product with *, as in 2*x" if is_implicit_product else ""
            )

    def _make_unexpected_token_error(self, token: Token, expected: str, hint: str) -> ProblemError:
        found = "the text ends" if token.kind == "end" else f"found {token.text[:40]!r}"
        return make_syntax_error(self._text, token.start, token.end, f"expected {expected}, but {found}{hint}")

    def _make_depth_error(self, start: int) -> ProblemError:
        return make_syntax_error(
            self._text, start, start, f"this is nested too deeply; the limit is {MAX_DEPTH} levels"
        )


def _decode_literal(token: Token) -> Any:
    match token.kind:
        case "number":  # Preserve integers: 1 and 1.0 may be different labels.
            return int(token.text) if token.text.isdigit() and len(token.text) < 300 else float(token.text)
        case "string":
            return _ESCAPE.sub(lambda escape: ast.literal_eval(f"'{escape[0]}'"), token.text[1:-1])
        case "quoted":
            return token.text[1:-1].replace("``", "`")
    return token.text
