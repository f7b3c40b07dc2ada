"""Freezes eleven full-size networks: python -m benchmarks.make_zoo FOLDER [NAME...]

Weights are random, but scaled on a sample batch as training would leave them.
"""

from __future__ import annotations

import json
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np
import tensorflow as tf
import tf_keras as keras
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2
from tf_keras import layers

from benchmarks.zoo import Network

# A builder returns the model, one sample input's shape, and the range of its values.
Builder = Callable[[], tuple[keras.Model, list[int], list[int]]]


def classifier(application: Callable[..., keras.Model], side: int = 224, top: int = 1) -> Builder:
    def build() -> tuple[keras.Model, list[int], list[int]]:
        model = application(weights=None, input_shape=(side, side, 3))
        for layer in model.layers[-2:]:  # Logits: a softmax would hide errors.
            if getattr(layer, "activation", None) is keras.activations.softmax:
                layer.activation = keras.activations.linear
        return model, [1, side, side, 3], [0, top]

    return build


def bert_base() -> tuple[keras.Model, list[int], list[int]]:
    ids = keras.Input((128,), dtype="int32")
    x = layers.LayerNormalization(epsilon=1e-12)(layers.Embedding(30522, 768)(ids))
    mask = tf.not_equal(ids, 0)[:, None, :]
    for _ in range(12):
        attended = layers.MultiHeadAttention(12, 64)(x, x, attention_mask=mask)
        x = layers.LayerNormalization(epsilon=1e-12)(x + attended)
        expanded = layers.Dense(3072, activation="gelu")(x)
        x = layers.LayerNormalization(epsilon=1e-12)(x + layers.Dense(768)(expanded))
    return keras.Model(ids, x), [1, 128], [0, 30521]


def unet() -> tuple[keras.Model, list[int], list[int]]:
    def block(x: tf.Tensor, width: int, dilation: int = 1) -> tf.Tensor:
        x = layers.Conv2D(width, 3, padding="same", dilation_rate=dilation)(x)
        return layers.LeakyReLU(0.1)(layers.BatchNormalization()(x))

    x = image = keras.Input((None, None, 3))
    skips = []
    for width in (32, 64, 128):
        skips.append(block(x, width))
        x = layers.MaxPool2D()(skips[-1])
    x = block(x, 256, dilation=2)
    for width in (128, 64):
        x = layers.Conv2DTranspose(width, 3, strides=2, padding="same")(x)
        x = block(layers.Concatenate()([x, skips.pop()]), width)
    x = layers.Concatenate()([layers.UpSampling2D(interpolation="bilinear")(x), skips.pop()])
    return keras.Model(image, layers.Conv2D(4, 1)(x)), [1, 128, 160, 3], [0, 1]


def bilstm() -> tuple[keras.Model, list[int], list[int]]:
    frames = keras.Input((None, 40))
    x = layers.Bidirectional(layers.LSTM(128, return_sequences=True))(frames)
    return keras.Model(frames, layers.Dense(30)(layers.LSTM(128)(x))), [1, 50, 40], [-1, 1]


ZOO: dict[str, Builder] = {
    "resnet50": classifier(keras.applications.ResNet50),
    "resnet50_v2": classifier(keras.applications.ResNet50V2),
    "mobilenet_v2": classifier(keras.applications.MobileNetV2),
    "mobilenet_v3_small": classifier(keras.applications.MobileNetV3Small, top=255),
    "inception_v3": classifier(keras.applications.InceptionV3, side=299),
    "densenet121": classifier(keras.applications.DenseNet121),
    "efficientnet_b0": classifier(keras.applications.EfficientNetB0, top=255),
    "convnext_tiny": classifier(keras.applications.ConvNeXtTiny, top=255),
    "bert_base": bert_base,
    "unet": unet,
    "bilstm": bilstm,
}


def make_lifelike(model: keras.Model, batch: np.ndarray) -> None:
    """Gives scales and biases distinct values, and batch norms the statistics of `batch`."""
    rng = np.random.default_rng(0)
    for weight in model.trainable_weights:
        if "gamma" in weight.name:
            weight.assign(rng.uniform(0.3, 0.8, weight.shape))
        elif "beta" in weight.name:
            weight.assign(rng.uniform(0.0, 0.8, weight.shape))
        elif "bias" in weight.name:
            weight.assign(rng.normal(0, 0.05, weight.shape))
    for layer in model.submodules:
        if isinstance(layer, layers.BatchNormalization):
            layer.momentum = 0.0
    model(batch, training=True)


def freeze(name: str, build: Builder, root: Path) -> None:
    keras.backend.clear_session()
    keras.utils.set_random_seed(0)
    model, shape, value_range = build()
    dtype = model.input.dtype.name
    spec = {
        "inputs": {"x:0": {"shape": shape, "dtype": dtype, "range": value_range}},
        "outputs": ["Identity:0"],
    }
    network = Network(root / name, spec)
    make_lifelike(model, np.concatenate([network.feeds(seed)["x:0"] for seed in range(1, 5)]))

    infer = tf.function(lambda x: model(x, training=False))
    traced = infer.get_concrete_function(tf.TensorSpec(model.input.shape, dtype, "x"))
    frozen = convert_variables_to_constants_v2(traced, lower_control_flow=False)
    graph_def = frozen.graph.as_graph_def()
    graph_def.ClearField("debug_info")

    network.folder.mkdir(parents=True, exist_ok=True)
    (network.folder / "model.pb").write_bytes(graph_def.SerializeToString(deterministic=True))
    (network.folder / "case.json").write_text(json.dumps(spec, indent=1))
    print(f"{name}: {len(graph_def.node)} nodes, {network.model.stat().st_size / 1e6:.0f} MB")


if __name__ == "__main__":
    for chosen in sys.argv[2:] or ZOO:
        freeze(chosen, ZOO[chosen], Path(sys.argv[1]))
