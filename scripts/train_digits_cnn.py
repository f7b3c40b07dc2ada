"""Trains the small CNN in testdata/digits on scikit-learn's digits, and freezes it.

The data is the UCI set "Optical Recognition of Handwritten Digits" by E. Alpaydin and C. Kaynak
(CC BY 4.0). Ten held-out images, one of each digit in order, are saved as sample feeds.
"""

from pathlib import Path

import numpy as np
import tensorflow as tf
import tf_keras as keras
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2
from tf_keras import layers

FOLDER = Path(__file__).parent.parent / "testdata" / "digits"


def network() -> keras.Model:
    image = keras.Input((8, 8, 1))
    x = layers.Conv2D(12, 3, padding="same")(layers.Rescaling(1 / 16)(image))
    skip = layers.ReLU()(layers.BatchNormalization(momentum=0.9)(x))
    x = layers.SeparableConv2D(12, 3, use_bias=False)(layers.ZeroPadding2D()(skip))
    x = layers.ReLU()(layers.Add()([layers.BatchNormalization(momentum=0.9)(x), skip]))
    x = layers.Flatten()(layers.MaxPool2D()(x))
    return keras.Model(image, layers.Dense(10, "softmax")(layers.Dropout(0.2)(x)), name="net")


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
    def classify(image):
        return tf.argmax(tf.identity(model(image), "probabilities"), 1, name="digit")

    frozen = convert_variables_to_constants_v2(classify.get_concrete_function())
    graph_def = tf.compat.v1.graph_util.extract_sub_graph(frozen.graph.as_graph_def(), ["digit"])
    FOLDER.mkdir(exist_ok=True)
    (FOLDER / "digits.pb").write_bytes(graph_def.SerializeToString(deterministic=True))
    firsts = [np.flatnonzero(test_y == digit)[0] for digit in range(10)]
    np.savez(FOLDER / "feeds.npz", **{"image:0": test_x[firsts]})


if __name__ == "__main__":
    main()
