"""Our list of the schemas' numbers, against the packages that are generated from them."""

import importlib
import inspect
import re

import pytest
from ai_edge_litert import schema_py_generated

from canonical.formats.tflite.file import encoding, other_codes, reading, schema, tables, versions
from moco_py.reader.dtypes import spoken
from tests.canonical.formats.tflite.files import members


def tflite(name):
    return schema_py_generated


def circle(name):
    return importlib.import_module(f"circle_schema.v0_10.circle.{name}")


def enum(package, name):
    return members(getattr(package(name), name))


def fields(package, table):
    """Each field's name by its slot, spelled as we spell it."""
    module, found = package(table), {}
    for name in filter(re.compile(f"{table}Add[A-Z]").match, vars(module)):
        slot = re.search(r"Slot\((\d+),", inspect.getsource(getattr(module, name)))
        words = re.sub("(?<=.)([A-Z])", r"_\1", name.removeprefix(f"{table}Add")).lower()
        words = re.sub("^fused_|_function$|_factor$", "", words)
        found[int(slot[1])] = {"adjoint_lhs": "adj_x", "adjoint_rhs": "adj_y"}.get(words, words)
    return found


@pytest.mark.parametrize("package", [tflite, circle])
def test_builtin_codes(package):
    ours = {name: builtin.code for name, builtin in schema.BUILTINS.items()}
    codes = enum(package, "BuiltinOperator")
    assert ours.items() <= codes.items()
    assert codes["PLACEHOLDER_FOR_GREATER_OP_CODES"] == encoding.PLACEHOLDER_FOR_GREATER_OP_CODES


@pytest.mark.parametrize("package", [tflite, circle])
def test_options(package):
    numbers = enum(package, "BuiltinOptions")
    for name, options in schema.OPTIONS.items():
        assert options.number == numbers[name]
        ours = {slot: field for slot, field in enumerate(options.fields.split()) if field != "_"}
        assert ours.items() <= fields(package, name).items(), name


def test_a_builtin_has_the_options_of_its_name_or_its_family():
    families = {
        "Conv3DOptions": "CONV_3D",
        "DepthwiseConv2DOptions": "DEPTHWISE",
        "L2NormOptions": "L2_NORM",
        "MaximumMinimumOptions": "MAXIMUM|MINIMUM",
        "Pool2DOptions": "POOL_2D",
        "RandomOptions": "RANDOM",
        "ReducerOptions": "REDUCE|MEAN|SUM",
    }
    for name, (_, options) in schema.BUILTINS.items():
        if options in families:
            assert re.search(families[options], name)
        elif options:
            assert options.upper() == f"{name.replace('_', '')}OPTIONS"


@pytest.mark.parametrize("package", [tflite, circle])
@pytest.mark.parametrize(
    "name", [n for n, kind in vars(tables).items() if hasattr(kind, "_fields")]
)
def test_the_order_of_fields(package, name):
    ours = dict(enumerate(getattr(tables, name)._fields))
    # The packages have no accessor for a retired field.
    ours = {place: field for place, field in ours.items() if field != "deprecated_tag"}
    assert ours.items() <= fields(package, name).items()


@pytest.mark.parametrize("package", [tflite, circle])
def test_enums(package):
    types = {spoken(dtype).upper(): number for dtype, number in schema.TENSOR_TYPES.items()}
    modes = {mode.upper(): number for mode, number in schema.MIRROR_MODES.items()}
    assert types.items() <= enum(package, "TensorType").items()
    assert modes == enum(package, "MirrorPadMode")
    assert enum(package, "Padding") == schema.PADDINGS
    assert schema.ACTIVATIONS.items() <= enum(package, "ActivationFunctionType").items()


def test_every_code_that_a_file_may_hold_has_its_name():
    codes = enum(tflite, "BuiltinOperator") | enum(circle, "BuiltinOperator")
    assert {(name, code) for code, name in other_codes.OTHER_BUILTINS.items()} <= codes.items()
    assert enum(circle, "BuiltinOperator").keys() - schema.BUILTINS.keys() <= {
        *other_codes.OTHER_BUILTINS.values(),
        "PLACEHOLDER_FOR_GREATER_OP_CODES",
    }
    types = {(name.upper(), number) for number, name in other_codes.OTHER_TENSOR_TYPES.items()}
    assert types <= enum(tflite, "TensorType").items()
    assert dict(enumerate(reading.BUFFER_FIELDS)) == fields(tflite, "Buffer")


def test_versions_are_given_only_for_builtins():
    assert {*versions.BY_DTYPE, *versions.BY_FEATURE} <= schema.BUILTINS.keys()
