"""The flags of other converters, and what to write in their place."""

from __future__ import annotations

from collections.abc import Sequence

from canonical.errors import UsageError

_MODEL = "name the model with no flag, as in: moco convert MODEL -o FILE"
_NOT_NEEDED = "leave it out"
_CUSTOM_OPS = "describe the ops for --customop, or write a --plugin"
_PICTURE = "use --report=FILE.html"
_RENAME = "use --rename=OLD=NEW, once for each name"
_RANGES = "use --calibrate=SAMPLES, or --quantized for the ranges of FakeQuant ops"

# By tool, the flags that we do not share with it. A dash and an underscore count as the same.
FOREIGN_FLAGS = {
    "tf2onnx": {
        "input": _MODEL,
        "graphdef": _MODEL,
        "saved_model": _MODEL,
        "checkpoint": _MODEL,
        "keras": _MODEL,
        "tfjs": _MODEL,
        "tflite": "moco reads no TFLite file; name the model that it was made from",
        "tag": "use --tags",
        "signature_def": "use --signature",
        "concrete_function": "use --signature; `moco inspect` lists the keys",
        "large_model": f"{_NOT_NEEDED}: weights over 2 GB go to a second file by themselves",
        "ignore_default": "name those placeholders in --inputs",
        "use_default": f"{_NOT_NEEDED}: a default is used unless --inputs names its placeholder",
        "rename_inputs": _RENAME,
        "rename_outputs": _RENAME,
        "use_graph_names": "use --rename=OLD=NEW to choose the names",
        "dequantize": "use --noquantized",
        "custom_ops": _CUSTOM_OPS,
        "extra_opset": f"{_NOT_NEEDED}: --opset chooses the version, and --customop adds ops",
        "load_op_libraries": _CUSTOM_OPS,
        "target": "use --runtime",
        "continue_on_error": "use --stop_after=canonicalize, which keeps what is not converted",
        "fold_const": f"{_NOT_NEEDED}: constants are folded by default",
        "debug": "use --verbose",
        "output_frozen_graph": "use --stop_after=import, which writes the graph as it was read",
    },
    "tflite_convert": {
        "graph_def_file": _MODEL,
        "saved_model_dir": _MODEL,
        "keras_model_file": _MODEL,
        "output_file": "use -o",
        "output_format": "the suffix of the file after -o chooses the format",
        "input_arrays": "use --inputs",
        "input_shapes": "give the sizes in --inputs, as in --inputs='a[1,8],b[1,4]'",
        "output_arrays": "use --outputs",
        "saved_model_tag_set": "use --tags",
        "saved_model_signature_key": "use --signature",
        "inference_type": "use --calibrate=SAMPLES, or --quantized for a graph with FakeQuant ops",
        "inference_input_type": "use --io_type for a quantized model, or else --uint8_input",
        "mean_values": "use --mean, with --uint8_input",
        "std_dev_values": "use --std, with --uint8_input",
        "default_ranges_min": _RANGES,
        "default_ranges_max": _RANGES,
        "post_training_quantize": "use --quantize_weights",
        "quantize_to_float16": "use --compress_weights_to_half",
        "change_concat_input_ranges": f"{_NOT_NEEDED}: --quantized aligns those ranges",
        "reorder_across_fake_quant": _NOT_NEEDED,
        "drop_control_dependency": _NOT_NEEDED,
        "allow_custom_ops": _CUSTOM_OPS,
        "custom_opdefs": _CUSTOM_OPS,
        "experimental_select_user_tf_ops": _CUSTOM_OPS,
        "target_ops": f"{_NOT_NEEDED}: no Flex op is ever written; --runtime tailors the file",
        "dump_graphviz_dir": _PICTURE,
        "dump_graphviz_video": _PICTURE,
        "conversion_summary_dir": f"{_PICTURE} or --stats=FILE",
        "enable_v1_converter": _NOT_NEEDED,
        "experimental_new_converter": _NOT_NEEDED,
        "experimental_new_quantizer": _NOT_NEEDED,
    },
    "ovc": {
        "input": "use --inputs, as in --inputs='x[1,?,3],y'",
        "output_model": "use -o, with --runtime=openvino for a file that OpenVINO loads",
        "compress_to_fp16": "use --compress_weights_to_half, which is off unless it is given",
        "extension": _CUSTOM_OPS,
    },
}


def foreign_flags_error(names: Sequence[str]) -> UsageError | None:
    """For the unknown flags of a command, if the first is another converter's."""
    known = {name: advice for name in names if (advice := _advice(name))}
    if names[0] not in known:
        return None
    tools = " and ".join(known[names[0]])
    hints = [
        f"for {tool}'s --{name}, {advice}"
        for name, by_tool in known.items()
        for tool, advice in by_tool.items()
    ]
    return UsageError(
        f"--{names[0]} is a flag of {tools}, not of moco", hint="\nhint: ".join(hints)
    )


def _advice(name: str) -> dict[str, str]:
    """By tool. They take abbreviations, and tutorials write --input_array for --input_arrays."""
    key = name.replace("-", "_")
    return {
        tool: advice
        for tool, flags in FOREIGN_FLAGS.items()
        if (advice := flags.get(key) or flags.get(f"{key}s"))
    }
