"""Loads a file in the runtimes that only the tests use, as canonical/runtimes/engines.py does."""

import runpy
from pathlib import Path


def onnxruntime(path, outputs, threads):
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    return lambda feeds: session.run(outputs, feeds)


def tensorrt_table(path, outputs, threads):
    """TensorRT needs a GPU. So the file is held against its table, and run in ONNX Runtime."""
    # This file is run by its path, where the package `tests` cannot be imported.
    runpy.run_path(Path(__file__).with_name("tensorrt.py"))["check_file"](path)
    return onnxruntime(path, outputs, threads)


def tract(path, outputs, threads):
    import tract

    model = tract.onnx().load(path).into_model().into_runnable()
    return lambda feeds: [result.to_numpy() for result in model.run(list(feeds.values()))]


def tflite_runtime(path, outputs, threads):
    from tflite_runtime.interpreter import Interpreter

    interpreter = Interpreter(path, num_threads=threads)
    interpreter.allocate_tensors()

    def run(feeds):
        for detail, feed in zip(interpreter.get_input_details(), feeds.values(), strict=True):
            interpreter.set_tensor(detail["index"], feed)
        interpreter.invoke()
        return [interpreter.get_tensor(one["index"]) for one in interpreter.get_output_details()]

    return run
