"""Parsing and compilation of expressions: arithmetic and one comparison over named values.

`parse_expression` accepts only the syntax on an allow list. A compiled expression can therefore
read nothing but its inputs, and runs in a time proportional to its length.
"""

import ast
import math
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from copy import deepcopy
from difflib import get_close_matches
from functools import lru_cache
from typing import Any, NamedTuple

MAX_LENGTH = 500
MAX_DEPTH = 20

DEW_POINT = "dew_point"
DEW_POINT_INPUTS = ("temperature", "humidity")

_OPERATOR_NAMES: dict[type[ast.cmpop], str] = {
    ast.Gt: "GT",
    ast.GtE: "GTE",
    ast.Lt: "LT",
    ast.LtE: "LTE",
    ast.Eq: "EQ",
    ast.NotEq: "NEQ",
}
_MIRRORED_OPERATORS = {"GT": "LT", "GTE": "LTE", "LT": "GT", "LTE": "GTE"}
_ARGUMENT_COUNTS = {"abs": range(1, 2), "min": range(2, 11), "max": range(2, 11)}
_CONSTANTS = {"true": 1.0, "false": 0.0}
# Each replacement has the length of the original, so that columns stay valid.
_CHARACTER_REPLACEMENTS = str.maketrans("\t\r\n\xa0\N{MINUS SIGN}", "    -")
_ONE_COMPARISON = "expected one comparison (>, >=, <, <=, == or !=), such as co2 > 1000"


class ExpressionError(ValueError):
    def __init__(self, column: int, message: str) -> None:
        super().__init__(f"at column {column}: {message}")


class Expression(NamedTuple):
    """A valid comparison. Its trees are shared and must not be modified."""

    left: ast.expr
    operator: str
    """A key of `domain.flows.nodes.OPERATORS`."""
    right: ast.expr
    name_columns: Mapping[str, int]
    """The column of the first use of each name, by lowercase name."""


class CompiledExpression(NamedTuple):
    """An expression with its parameters bound, and with inputs on the left side if it has any."""

    left: ast.expr
    operator: str
    right: ast.expr
    inputs: tuple[str, ...]
    """The lowercase names of the metrics and references that it reads."""
    evaluate_sides: Callable[[Sequence[float]], tuple[float, float]]
    """Takes the values of `inputs`. Raises `ArithmeticError` or `ValueError` if undefined."""
    constant_limit: float | None
    """The value of `right`, if that reads no input and is finite."""


@lru_cache(maxsize=1024)
def parse_expression(text: str) -> Expression:
    """Parse `text`. Raise `ExpressionError` with the column of the first error."""
    if len(text) > MAX_LENGTH:
        raise ExpressionError(MAX_LENGTH + 1, f"an expression has at most {MAX_LENGTH} characters")
    source = text.translate(_CHARACTER_REPLACEMENTS).lstrip(" ")
    indent = len(text) - len(source)

    def get_column(node: ast.expr) -> int:
        return indent + len(source.encode()[: node.col_offset].decode()) + 1

    try:
        tree = ast.parse(source, mode="eval").body
    except SyntaxError as error:
        column = indent + (error.offset or len(source) + 1)
        raise ExpressionError(column, f"invalid syntax; {_ONE_COMPARISON}") from None
    except (ValueError, RecursionError, MemoryError):
        raise ExpressionError(1, f"invalid syntax; {_ONE_COMPARISON}") from None
    if isinstance(tree, ast.BoolOp):
        message = "'and' and 'or' are not allowed; list the comparisons that must all hold"
        raise ExpressionError(get_column(tree.values[1]), message)
    if not isinstance(tree, ast.Compare) or type(tree.ops[0]) not in _OPERATOR_NAMES:
        raise ExpressionError(get_column(tree), _ONE_COMPARISON)
    if len(tree.ops) > 1:
        raise ExpressionError(get_column(tree.comparators[1]), _ONE_COMPARISON)

    name_columns: dict[str, int] = {}
    for side in (tree.left, *tree.comparators):
        for name in _validate_operand(side, 1, get_column):
            name.id = name.id.lower()
            if name.id not in _CONSTANTS:
                name_columns.setdefault(name.id, get_column(name))
    operator = _OPERATOR_NAMES[type(tree.ops[0])]
    return Expression(tree.left, operator, tree.comparators[0], name_columns)


def _validate_operand(
    node: ast.expr, depth: int, get_column: Callable[[ast.expr], int]
) -> Iterator[ast.Name]:
    """Yield the names in `node`. Raise `ExpressionError` for syntax outside the allow list."""
    if depth > MAX_DEPTH:
        raise ExpressionError(get_column(node), f"operations nest at most {MAX_DEPTH} deep")
    operands: Sequence[ast.expr] = ()
    match node:
        case ast.Name():
            yield node
        case ast.Constant(value=int() | float() as number):
            if not abs(number) < 1e100:
                raise ExpressionError(get_column(node), "a number must be below 1e100")
        case ast.UnaryOp(op=ast.USub() | ast.UAdd()):
            operands = [node.operand]
        case ast.BinOp(op=ast.Add() | ast.Sub() | ast.Mult() | ast.Div()):
            operands = [node.left, node.right]
        case ast.Call(func=ast.Name(id=name), keywords=[]) if name in _ARGUMENT_COUNTS:
            if len(operands := node.args) not in _ARGUMENT_COUNTS[name]:
                message = "abs takes 1 argument; min and max take 2 to 10"
                raise ExpressionError(get_column(node), message)
        case _:
            message = "only numbers, names, + - * /, parentheses, abs, min and max are allowed"
            raise ExpressionError(get_column(node), message)
    for operand in operands:
        yield from _validate_operand(operand, depth + 1, get_column)


def validate_names(
    expression: Expression, input_names: Collection[str], parameter_names: Collection[str]
) -> None:
    """Raise `ExpressionError` if `expression` has an unknown name or none of `input_names`."""
    for name, column in expression.name_columns.items():
        if name not in input_names and name not in parameter_names:
            matches = get_close_matches(name, [*input_names, *parameter_names], n=1)
            hint = (
                f"did you mean {matches[0]}?"
                if matches
                else "expected a metric, a parameter or a reference"
            )
            raise ExpressionError(column, f"unknown name {name}; {hint}")
    if not any(name in input_names for name in expression.name_columns):
        raise ExpressionError(1, "the expression reads no metric")


@lru_cache(maxsize=4096)  # Each run of a room evaluates the unchanged sensors too.
def compute_dew_point(temperature: float, humidity: float) -> float:
    """Return the dew point in °C by the Magnus formula. Raise `ValueError` if `humidity` <= 0."""
    gamma = math.log(humidity / 100) + 17.62 * temperature / (243.12 + temperature)
    return 243.12 * gamma / (17.62 - gamma)


_FUNCTIONS = {"abs": abs, "min": min, "max": max, DEW_POINT: compute_dew_point}


@lru_cache(maxsize=4096)
def compile_expression(
    text: str, parameters: tuple[tuple[str, float], ...], metrics: frozenset[str]
) -> CompiledExpression:
    """Bind the names and values `parameters` in the valid expression `text`, and compile it.

    `metrics` are the site's lowercase metric names, which take precedence over `parameters` and
    over the computed dew point. Any other name is an input that may never have a value.
    """
    expression = parse_expression(text)
    constants = {name: value for name, value in parameters if name not in metrics}
    binder = _ConstantBinder(constants | _CONSTANTS)
    left, right = (binder.visit(deepcopy(side)) for side in (expression.left, expression.right))
    operator = expression.operator
    if not _has_inputs(left):
        left, right, operator = right, left, _MIRRORED_OPERATORS.get(operator, operator)

    indexer = _InputIndexer(metrics)
    function = ast.parse("lambda values: 0", mode="eval")
    assert isinstance(function.body, ast.Lambda)
    sides = [indexer.visit(deepcopy(side)) for side in (left, right)]
    function.body.body = ast.Tuple(sides, ast.Load())
    constant_limit = None
    if not _has_inputs(right):
        constant_limit = _evaluate_constant(right)
    return CompiledExpression(
        left, operator, right, tuple(indexer.inputs), _evaluate_tree(function), constant_limit
    )


def _has_inputs(tree: ast.expr) -> bool:
    name_count = sum(isinstance(node, ast.Name) for node in ast.walk(tree))
    return name_count > sum(isinstance(node, ast.Call) for node in ast.walk(tree))


def _evaluate_tree(tree: ast.Expression) -> Any:
    code = compile(ast.fix_missing_locations(tree), "<expression>", "eval")
    return eval(code, {"__builtins__": {}, **_FUNCTIONS})


def _evaluate_constant(tree: ast.expr) -> float | None:
    try:
        value: float = _evaluate_tree(ast.Expression(tree))
    except ArithmeticError:
        return None
    return value if math.isfinite(value) else None


class _OperandTransformer(ast.NodeTransformer):
    """Visits the arguments of a call, but not the function's name."""

    def visit_Call(self, node: ast.Call) -> ast.expr:
        node.args = [self.visit(argument) for argument in node.args]
        return node


class _ConstantBinder(_OperandTransformer):
    def __init__(self, constants: Mapping[str, float]) -> None:
        self._constants = constants

    def visit_Name(self, node: ast.Name) -> ast.expr:
        return ast.Constant(float(self._constants[node.id])) if node.id in self._constants else node

    def visit_Constant(self, node: ast.Constant) -> ast.expr:
        assert isinstance(node.value, int | float)
        return ast.Constant(float(node.value))


class _InputIndexer(_OperandTransformer):
    """Replaces each name with an item of `values`, and a dew point with a call on its inputs."""

    def __init__(self, metrics: Collection[str]) -> None:
        self._metrics = metrics
        self.inputs: dict[str, int] = {}

    def visit_Name(self, node: ast.Name) -> ast.expr:
        prefix = node.id.removesuffix(DEW_POINT)
        if prefix == node.id or node.id in self._metrics or DEW_POINT in self._metrics:
            return self._build_input(node.id)
        arguments = [self._build_input(prefix + metric) for metric in DEW_POINT_INPUTS]
        return ast.Call(ast.Name(DEW_POINT, ast.Load()), arguments, [])

    def _build_input(self, name: str) -> ast.expr:
        index = self.inputs.setdefault(name, len(self.inputs))
        return ast.Subscript(ast.Name("values", ast.Load()), ast.Constant(index), ast.Load())
