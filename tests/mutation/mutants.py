"""Small changes to a module's functions, each of which some test should notice."""

import ast
import copy
from pathlib import Path
from types import CodeType
from typing import NamedTuple

SWAPPED_OPERATORS = {
    ast.Add: ast.Sub,
    ast.Sub: ast.Add,
    ast.Mult: ast.Div,
    ast.Div: ast.Mult,
    ast.FloorDiv: ast.Mult,
    ast.BitOr: ast.BitAnd,
    ast.BitAnd: ast.BitOr,
    ast.Lt: ast.LtE,
    ast.LtE: ast.Lt,
    ast.Gt: ast.GtE,
    ast.GtE: ast.Gt,
    ast.Eq: ast.NotEq,
    ast.NotEq: ast.Eq,
    ast.In: ast.NotIn,
    ast.NotIn: ast.In,
    ast.Is: ast.IsNot,
    ast.IsNot: ast.Is,
}
SWAPPED_NAMES = {
    "min": "max",
    "max": "min",
    "any": "all",
    "all": "any",
    "sorted": "list",
    "ceil": "int",
    "floor": "round",
}


class Mutant(NamedTuple):
    path: str
    function_line: int  # as in the code object, which counts from the first decorator
    line: int
    change: str
    function: ast.FunctionDef

    def code(self):
        module = compile(ast.fix_missing_locations(ast.Module([self.function], [])), self.path, "exec")
        return next(
            each
            for each in module.co_consts
            if isinstance(each, CodeType) and each.co_name == self.function.name
        )


def mutants_of(path: Path):
    tree = ast.parse(path.read_text())
    bodies = [tree.body, *(each.body for each in tree.body if isinstance(each, ast.ClassDef))]
    for function in (each for body in bodies for each in body if isinstance(each, ast.FunctionDef)):
        first_line = min(each.lineno for each in (function, *function.decorator_list))
        for index, node in enumerate(_nodes(function)):
            for choice in range(len(_edits(node))):
                mutated = copy.deepcopy(function)
                target = _nodes(mutated)[index]
                field, value = _edits(target)[choice]
                before = _shown(target)
                setattr(target, field, value)
                line = getattr(node, "lineno", None) or node.target.lineno
                yield Mutant(str(path), first_line, line, f"{before}  ->  {_shown(target)}", mutated)


def _nodes(function):
    """Those of its body, without annotations, which do nothing."""
    nodes = [node for statement in function.body for node in ast.walk(statement)]
    annotations = (getattr(node, field, None) for node in nodes for field in ("annotation", "returns"))
    inert = {inner for annotation in annotations if annotation for inner in ast.walk(annotation)}
    return [node for node in nodes if node not in inert]


def _edits(node):
    """Each is a field of the node and a new value for it."""
    match node:
        case ast.BoolOp(values=values):
            shorter = [[*values[:at], *values[at + 1 :]] for at in range(len(values))]
            return [("values", each if len(each) > 1 else each * 2) for each in shorter]
        case ast.BinOp(op=op) | ast.AugAssign(op=op) if type(op) in SWAPPED_OPERATORS:
            return [("op", SWAPPED_OPERATORS[type(op)]())]
        case ast.Compare(ops=ops):
            return [
                ("ops", [*ops[:at], SWAPPED_OPERATORS[type(op)](), *ops[at + 1 :]])
                for at, op in enumerate(ops)
            ]
        case ast.If() | ast.IfExp():
            return [("test", ast.Constant(value)) for value in (True, False)]
        case ast.comprehension(ifs=[_, *_]):
            return [("ifs", [])]
        case ast.Constant(value=bool(value)):
            return [("value", not value)]
        case ast.Constant(value=int(value)):
            return [("value", value + 1)]
        case ast.Name(id=name) if name in SWAPPED_NAMES:
            return [("id", SWAPPED_NAMES[name])]
    return []


def _shown(node):
    text = f"if {ast.unparse(node.test)}" if isinstance(node, ast.If | ast.IfExp) else ast.unparse(node)
    return text.strip()[:100]
