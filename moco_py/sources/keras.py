"""A model of Keras 2 or 3, in a .keras or H5 file or in memory. This needs TensorFlow."""

from __future__ import annotations

import importlib
import importlib.metadata
import json
import os
import re
import shutil
import tempfile
import zipfile
from pathlib import Path
from typing import Any

from canonical.errors import Error, InvalidGraphError, UnsupportedError, UsageError
from canonical.runtimes import packages
from moco_py.reader.files import FETCH_AGAIN, file_head
from moco_py.reader.model import Model
from moco_py.sources.keras_config import LOAD_IT_YOURSELF, check_config
from moco_py.sources.location import HDF5_START
from moco_py.sources.tensorflow_package import cause_of, import_tensorflow, quietly
from moco_py.sources.tracing import Call, Shapes, leaf_paths, open_call

_UNKNOWN_OBJECT = r"(?:Unknown [\w ]+:|Could not (?:locate \w+|interpret [\w ]+:)) '?([\w>]+)"
_WRAP_IT = "wrap it in a tf.function with an input_signature"


def open_keras_file(path: Path) -> Model:
    tf = import_tensorflow(f"to read the Keras file '{path}'")
    is_hdf5 = file_head(path).startswith(HDF5_START)
    with quietly():
        try:
            major_version, config = _read_h5(path) if is_hdf5 else _read_zip(path)
            check_config(config, str(path), tf)
        except Error:
            raise
        except Exception as error:  # h5py and zipfile have no one class for damage.
            message = f"the Keras file '{path}' is truncated or damaged: {cause_of(error)}"
            raise InvalidGraphError(message, hint=FETCH_AGAIN) from error
        keras = _import_keras(major_version, path)
        model = _load(keras, path, "model.h5" if is_hdf5 else "model.keras")
    return open_keras_model(model, {}, autograph=False)


def _read_h5(path: Path) -> tuple[int, Any]:
    """The major version of the Keras that wrote the file, and the model's configuration."""
    packages.require("h5py", f"to read the Keras file '{path}'")
    with importlib.import_module("h5py").File(path, "r") as file:
        if "model_config" not in file.attrs:
            hint = "build the model in Python, call load_weights, and pass it to moco_py.convert"
            raise InvalidGraphError(f"'{path}' holds only weights or data, and no model", hint=hint)
        version = file.attrs.get("keras_version", "2")
        return int(version[:1]), json.loads(file.attrs["model_config"])


def _read_zip(path: Path) -> tuple[int, Any]:
    with zipfile.ZipFile(path) as file:
        version = json.loads(file.read("metadata.json"))["keras_version"]
        config = json.loads(file.read("config.json"))
    # The model is not compiled, so a custom loss or metric is never looked up.
    return int(version[:1]), config | {"compile_config": None}


def _import_keras(major_version: int, path: Path) -> Any:
    """Up to TensorFlow 2.15, the package `keras` is Keras 2."""
    purpose = f"to read '{path}', which Keras {major_version} wrote"
    packages.require("keras", purpose)
    has_keras_3 = not importlib.metadata.version("keras").startswith("2.")
    if major_version >= 3 and not has_keras_3:
        raise Error(f"Keras 3 is needed {purpose}", hint="pip install --upgrade tensorflow keras")
    package = "tf_keras" if major_version < 3 and has_keras_3 else "keras"
    packages.require(package, purpose)
    return importlib.import_module(package)


def _load(keras: Any, path: Path, usual_name: str) -> Any:
    """From a copy: Keras goes by the suffix, and unpacks large weights beside the file."""
    try:
        with tempfile.TemporaryDirectory(prefix="moco-") as folder:
            copy = shutil.copyfile(path, os.path.join(folder, usual_name))
            return keras.models.load_model(copy, compile=False, safe_mode=True)
    except Exception as error:
        if unknown := re.findall(_UNKNOWN_OBJECT, str(error)):
            message = f"'{path}' needs the custom object '{unknown[-1]:.80}'"
            message += ", whose code is not in the file"
            raise UnsupportedError(message, hint=LOAD_IT_YOURSELF) from error
        message = f"Keras {keras.__version__} cannot load '{path}': {cause_of(error)}"
        hint = f"{FETCH_AGAIN}, or export a SavedModel with the Keras that wrote it"
        raise InvalidGraphError(message, hint=hint) from error


def is_keras_model(source: object) -> bool:
    packages_of_bases = {base.__module__.partition(".")[0] for base in type(source).__mro__}
    return hasattr(source, "predict") and not packages_of_bases.isdisjoint(("keras", "tf_keras"))


def open_keras_model(model: Any, shapes: Shapes, autograph: bool = True) -> Model:
    """Only layers that a user wrote can need `autograph`."""
    tf = import_tensorflow("to convert a Keras model")
    if not isinstance(model, tf.__internal__.tracking.Trackable):
        hint = "set KERAS_BACKEND=tensorflow before Python starts"
        raise UsageError("Keras runs on another backend than TensorFlow", hint=hint)
    if not model.built:
        raise UsageError(f"the Keras model '{model.name}' is not built", hint="call it once first")

    def infer(*inputs: Any) -> Any:
        return model(*inputs, training=False)

    # In Keras 3, a Sequential model holds a functional one.
    functional = getattr(model, "_functional", None) or model
    if getattr(functional, "inputs", None) and getattr(functional, "outputs", None):
        specs = tf.nest.map_structure(lambda tensor: _spec(tensor, tf), functional.input)
        input_names, output_names = _names(functional.input, tf), _names(functional.output, tf)
        call = Call(infer, [specs], input_names, output_names)
    else:
        arguments = _subclass_arguments(model, tf)
        paths = leaf_paths(arguments[0] if len(arguments) == 1 else arguments, tf)
        names = [_keys(path) or "_".join(map(str, ("input", *path))) for path in paths]
        call = Call(infer, arguments, names).with_shapes(shapes, tf)
    return open_call(call, tf, autograph=autograph)


def _spec(tensor: Any, tf: Any) -> Any:
    if hasattr(tensor, "type_spec"):  # Keras 2.
        return tensor.type_spec
    if getattr(tensor, "ragged", False):
        return tf.RaggedTensorSpec(tensor.shape, tensor.dtype)
    return (tf.SparseTensorSpec if tensor.sparse else tf.TensorSpec)(tensor.shape, tensor.dtype)


def _names(tensors: Any, tf: Any) -> list[str]:
    """A tensor in a dictionary goes by its key, and any other by its layer."""
    leaves = zip(leaf_paths(tensors, tf), tf.nest.flatten(tensors), strict=True)
    return [_keys(path) or tensor._keras_history[0].name for path, tensor in leaves]


def _keys(path: tuple[Any, ...]) -> str:
    return "_".join(path) if all(isinstance(step, str) for step in path) else ""


def _subclass_arguments(model: Any, tf: Any) -> list[Any]:
    """As in the model's first call, with any batch size. Keras 3 does not note their dtypes."""
    if hasattr(model, "save_spec"):
        arguments, keywords = model.save_spec() or ([], {})
        if arguments and not keywords:
            return list(arguments)
    elif built_for := (model.get_build_config() or {}).get("input_shape"):
        return [_specs_of_shapes(built_for, model.input_dtype, tf)]
    raise UsageError(f"the inputs of the Keras model '{model.name}' are unknown", hint=_WRAP_IT)


def _specs_of_shapes(shapes: Any, dtype: str, tf: Any) -> Any:
    if isinstance(shapes, dict):
        return {key: _specs_of_shapes(shape, dtype, tf) for key, shape in shapes.items()}
    if all(size is None or isinstance(size, int) for size in shapes):
        return tf.TensorSpec([None, *shapes[1:]] if shapes else [], dtype)
    return [_specs_of_shapes(shape, dtype, tf) for shape in shapes]
