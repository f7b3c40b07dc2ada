"""Golden files: for a model in one format, its structure and its results on stored inputs."""

from moco_py.verification.golden.folder import files_of, find_models

__all__ = ["files_of", "find_models"]
