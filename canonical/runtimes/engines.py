"""Loads a file in each of the runtimes that get a process of their own.

server.py runs this file by its path, so it imports nothing of moco's. Each function gives a
function from feeds, in the file's order, to results.
"""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any, TypeAlias

Run: TypeAlias = Callable[[dict[str, Any]], list[Any]]

# Memory that is never touched costs nothing, so the arena can be larger than any model needs.
MICRO_ARENA_BYTES = 2**30


def onert(path: str, outputs: list[str], threads: int | None) -> Run:
    from onert import infer

    if threads is not None:
        os.environ["NUM_THREADS"] = str(threads)
    sessions: dict[tuple[Any, ...], Any] = {}

    def run(feeds: dict[str, Any]) -> list[Any]:
        # A session keeps the input sizes of its first run.
        shapes = tuple(feed.shape for feed in feeds.values())
        if shapes not in sessions:
            sessions.clear()
            sessions[shapes] = infer.session(path)
            if any(feed.dtype == "uint8" for feed in feeds.values()):
                _prepare_at_stored_sizes(sessions[shapes], shapes)
        return list(sessions[shapes].infer(list(feeds.values())))

    return run


def _prepare_at_stored_sizes(session: Any, shapes: tuple[Any, ...]) -> None:
    """onert's Python API sets every input's type anew in a first run, and cannot name uint8."""
    from onert.native.libnnfw_api_pybind import prepare_config

    if shapes != tuple(tuple(info.dims) for info in session.get_inputs_tensorinfo()):
        raise RuntimeError("its Python API cannot size a uint8 input; fix the sizes with --inputs")
    session.set_prepare_config(prepare_config.ENABLE_INTERNAL_OUTPUT_ALLOC)
    session.prepare()
    session._prepared = True


def opencv(path: str, outputs: list[str], threads: int | None) -> Run:
    import cv2

    if threads is not None:
        cv2.setNumThreads(threads)
    net = cv2.dnn.readNet(path)

    def reordered(x: Any, perm: tuple[int, ...]) -> Any:
        """OpenCV takes and gives the images of a TFLite file as NCHW."""
        return x.transpose(perm).copy() if x.ndim == 4 and path.endswith(".tflite") else x

    def run(feeds: dict[str, Any]) -> list[Any]:
        for name, feed in feeds.items():
            feed = reordered(feed, (0, 3, 1, 2))
            # OpenCV would take an array of three axes for an image with channels.
            net.setInput(cv2.Mat(feed, wrap_channels=False) if feed.ndim == 3 else feed, name)
        return [reordered(result, (0, 2, 3, 1)) for result in net.forward(outputs)]

    return run


def openvino(path: str, outputs: list[str], threads: int | None) -> Run:
    import openvino

    # On some CPUs the default is bfloat16.
    config: dict[str, Any] = {"INFERENCE_PRECISION_HINT": "f32"}
    if threads is not None:
        config["INFERENCE_NUM_THREADS"] = threads
    model = openvino.Core().compile_model(path, "CPU", config)
    return lambda feeds: list(model(list(feeds.values())).to_tuple())


def micro(path: str, outputs: list[str], threads: int | None) -> Run:
    from tflite_micro import runtime

    interpreter = runtime.Interpreter.from_file(path, arena_size=MICRO_ARENA_BYTES)

    def run(feeds: dict[str, Any]) -> list[Any]:
        for position, feed in enumerate(feeds.values()):
            interpreter.set_input(feed, position)
        interpreter.invoke()
        return [interpreter.get_output(position) for position in range(len(outputs))]

    return run
