"""The TensorFlow front end: frozen GraphDefs in, canonical graphs out."""

from moco_py.pipeline import convert

__all__ = ["convert"]
