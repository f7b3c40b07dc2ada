"""Checks for an optional native package, and keeps calls into it quiet and interruptible."""

from __future__ import annotations

import importlib.util
import os
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TypeVar

from canonical.errors import Error

_Result = TypeVar("_Result")
_PIP_NAMES = {"PIL": "pillow", "cv2": "opencv-python-headless"}
# The extra of moco's that installs each format's runtime.
_EXTRAS = {"onnxruntime": "onnx", "ai_edge_litert": "tflite", "onert": "circle"}


class MissingPackageError(Error):
    pass


def is_installed(module: str) -> bool:
    return importlib.util.find_spec(module) is not None


def require(module: str, purpose: str) -> None:
    """Checks for an optional package, and sets it up to be quiet and offline."""
    require_all([module], purpose)


def require_all(modules: Sequence[str], purpose: str, extras: Mapping[str, str] = {}) -> None:
    """As `require`, with one error that names every missing package.

    `extras` has, by module, the extra to suggest for this purpose.
    """
    absent = [module for module in modules if not is_installed(module)]
    if absent:
        names = [_PIP_NAMES.get(module, module.replace("_", "-")) for module in absent]
        verb = "is" if len(names) == 1 else "are"
        message = f"{' and '.join(names)} {verb} needed {purpose}"
        hint = f"pip install {' '.join(names)}"
        extras = {**_EXTRAS, **extras}
        if all(module in extras for module in absent):
            wanted = ",".join(dict.fromkeys(extras[module] for module in absent))
            hint = f"install the extra moco-tf[{wanted}], or: {hint}"
        raise MissingPackageError(message, hint=hint)
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")


def interruptibly(call: Callable[[], _Result]) -> _Result:
    """Python handles no signal during a native call, and a model may loop for ever."""
    import threading
    from concurrent.futures import Future, wait

    outcome: Future[_Result] = Future()

    def work() -> None:
        try:
            outcome.set_result(call())
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=work, daemon=True).start()
    # A signal that lands on another thread does not wake this one, so it looks now and then.
    while not outcome.done():
        wait([outcome], timeout=0.1)
    return outcome.result()


@contextmanager
def silenced() -> Iterator[None]:
    """Native libraries greet on the standard error before any log level applies."""
    sys.stderr.flush()
    kept = os.dup(2)
    with open(os.devnull, "w") as nowhere:
        os.dup2(nowhere.fileno(), 2)
    try:
        yield
    finally:
        os.dup2(kept, 2)
        os.close(kept)
