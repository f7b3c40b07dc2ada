"""Trains the quantization-aware CNN in testdata/quantized_digits, and freezes it.

It is quantized as TensorFlow's Model Optimization Toolkit does it: filters by channel and
symmetrically, activations over ranges that follow the batches, and batch norms left unfolded.

The data is the UCI set "Optical Recognition of Handwritten Digits" by E. Alpaydin and C. Kaynak
(CC BY 4.0). The held-out quarter is saved beside the model, with its labels.
"""

from pathlib import Path

import numpy as np
import tensorflow as tf
import tf_keras as keras
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2
from tf_keras import layers

FOLDER = Path(__file__).parent.parent / "testdata" / "quantized_digits"


class Quantizer(layers.Layer):
    def build(self, _: tf.TensorShape) -> None:
        self.ends = self.add_weight("ends", [2], initializer="zeros", trainable=False)

    def call(self, x: tf.Tensor, training: bool = False) -> tf.Tensor:
        if training:
            seen = tf.stack([tf.minimum(tf.reduce_min(x), 0), tf.reduce_max(x)])
            self.ends.assign(0.9 * self.ends + 0.1 * seen)
        return tf.quantization.fake_quant_with_min_max_vars(x, self.ends[0], self.ends[1])


class Linear(layers.Layer):
    """A convolution or a dense layer on quantized weights, with a bias."""

    def __init__(self, *shape: int, depthwise: bool = False) -> None:
        super().__init__()
        self.depthwise = depthwise
        self.kernel = self.add_weight("kernel", shape)
        self.bias = self.add_weight("bias", shape[-1:], initializer="zeros")

    def call(self, x: tf.Tensor) -> tf.Tensor:
        reach = tf.reduce_max(tf.abs(self.kernel), range(self.kernel.shape.rank - 1))
        reach = tf.stop_gradient(reach)
        kernel = tf.quantization.fake_quant_with_min_max_vars_per_channel(
            self.kernel, -reach, reach, narrow_range=True
        )
        if self.depthwise:
            kernel = tf.reshape(kernel, [*kernel.shape[:2], -1, 1])
            return tf.nn.depthwise_conv2d(x, kernel, [1, 1, 1, 1], "SAME") + self.bias
        y = x @ kernel if kernel.shape.rank == 2 else tf.nn.conv2d(x, kernel, 1, "SAME")
        return y + self.bias


def block(x: tf.Tensor, *shape: int, depthwise: bool = False, rectify: bool = True) -> tf.Tensor:
    x = layers.BatchNormalization(momentum=0.9)(Linear(*shape, depthwise=depthwise)(x))
    return Quantizer()(layers.ReLU(6)(x) if rectify else x)


def network() -> keras.Model:
    image = keras.Input((8, 8, 1))
    skip = block(Quantizer()(image), 3, 3, 1, 12)
    x = block(block(skip, 3, 3, 1, 12, depthwise=True), 1, 1, 12, 12, rectify=False)
    x = Quantizer()(layers.ReLU()(x + skip))
    x = block(layers.MaxPool2D()(x), 3, 3, 12, 16)
    x = layers.Concatenate()([layers.AveragePooling2D()(x), layers.MaxPool2D()(x)])
    x = layers.Dropout(0.2)(layers.Flatten()(x))
    return keras.Model(image, layers.Softmax()(Quantizer()(Linear(128, 10)(x))), name="net")


def main() -> None:
    keras.utils.set_random_seed(0)
    digits = load_digits()
    images = digits.images[..., None].astype("float32")
    train_x, test_x, train_y, test_y = train_test_split(images, digits.target, random_state=0)
    model = network()
    model.compile("adam", "sparse_categorical_crossentropy", ["accuracy"])
    model.fit(train_x, train_y, epochs=25, verbose=0)
    print(f"held-out accuracy: {model.evaluate(test_x, test_y, verbose=0)[1]:.3f}")

    @tf.function(input_signature=[tf.TensorSpec([None, 8, 8, 1], name="image")])
    def classify(image: tf.Tensor) -> tf.Tensor:
        return tf.identity(model(image), "probabilities")

    frozen = convert_variables_to_constants_v2(classify.get_concrete_function())
    graph_def = frozen.graph.as_graph_def()
    graph_def = tf.compat.v1.graph_util.extract_sub_graph(graph_def, ["probabilities"])
    FOLDER.mkdir(exist_ok=True)
    (FOLDER / "digits.pb").write_bytes(graph_def.SerializeToString(deterministic=True))
    held_out = {"images": test_x.astype("uint8"), "labels": test_y.astype("uint8")}
    np.savez_compressed(FOLDER / "held_out.npz", **held_out)


if __name__ == "__main__":
    main()
