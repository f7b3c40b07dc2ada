"""Every preprocessing layer of Keras 2 and 3, with training off, in every format."""

import inspect

import keras
import numpy as np
import pytest
import tensorflow as tf
import tf_keras

from tests.support.saved import Saved, saved_model

both = pytest.mark.parametrize("library", [tf_keras, keras], ids=["keras2", "keras3"])
pytestmark = pytest.mark.filterwarnings("ignore")

ON_FEATURES = {"CategoryEncoding", "Discretization", "Normalization"}
ON_AUDIO = {"MelSpectrogram", "STFTSpectrogram"}
# These have their tests in test_text_layers.py.
ON_TEXT = {"HashedCrossing", "Hashing", "TextVectorization"}
# These have theirs among the tests of tables.
WITH_TABLES = {"IntegerLookup", "StringLookup"}
# For the arguments that have no default.
ARGUMENTS = {"factor": 0.3, "height": 7, "width": 5, "height_factor": 0.2, "width_factor": 0.2}
ARGUMENTS |= {"max_number": 3, "scale": 0.5}


def image_layers(library):
    """All that the library has, but those that are listed above."""
    for name, layer in sorted(vars(library.layers).items()):
        if not inspect.isclass(layer) or ".preprocessing." not in layer.__module__:
            continue
        if name == "Pipeline":
            yield layer([library.layers.RandomFlip(), library.layers.Rescaling(2.0, -1.0)])
        elif name == "RandomPosterization":
            yield layer(4)
        elif name not in {*ON_FEATURES, *ON_AUDIO, *ON_TEXT, *WITH_TABLES}:
            parameters = inspect.signature(layer.__init__).parameters.values()
            required = [p.name for p in parameters if p.default is p.empty and p.name in ARGUMENTS]
            yield layer(**{name: ARGUMENTS[name] for name in required})


def floats(*shape):
    return np.random.default_rng(shape).normal(size=shape).astype(np.float32)


def images(*shape):
    return np.random.default_rng(shape).uniform(0, 255, shape).astype(np.float32)


def exported(library, folder, layers, *calls):
    """A SavedModel with an output for each layer. A size that differs between calls is unknown."""
    shape = [a if a == b else None for a, b in zip(*(x.shape for x in calls), strict=True)]
    holder = tf.Module() if library is tf_keras else keras.export.ExportArchive()

    def serve(x):
        return {f"y{i:02}": layer(x, training=False) for i, layer in enumerate(layers)}

    serve(tf.constant(calls[0]))
    signature = [tf.TensorSpec(shape, calls[0].dtype)]
    if library is keras:
        holder.add_endpoint("serve", serve, signature)
        holder.write_out(str(folder), verbose=False)
    else:
        holder.layers = layers
        tf.saved_model.save(holder, str(folder), tf.function(serve, signature))
    return saved_model(folder, *calls)


@both
def test_image_layers_and_augmentations(library, tmp_path):
    layers = list(image_layers(library))
    assert {"CenterCrop", "RandomZoom", "Rescaling"} <= {type(layer).__name__ for layer in layers}
    saved = exported(library, tmp_path, layers, images(2, 16, 16, 3), images(1, 16, 16, 3))
    assert not saved.check().state


@both
def test_resizing_and_cropping_images_of_any_size(library, tmp_path):
    resizing = library.layers.Resizing
    methods = ["bilinear", "nearest", "bicubic", "lanczos3", "lanczos5"]
    layers = [library.layers.CenterCrop(7, 7), resizing(5, 11, crop_to_aspect_ratio=True)]
    if library is keras:
        layers += [resizing(5, 11, pad_to_aspect_ratio=True), resizing(3, 3, antialias=True)]
    else:
        layers.append(library.layers.RandomCrop(7, 7))  # Keras 3 needs known sizes.
        methods += ["area", "gaussian", "mitchellcubic"]
    layers += [resizing(5, 11, interpolation=method) for method in methods]
    exported(library, tmp_path, layers, images(2, 8, 10, 3), images(1, 6, 9, 3)).check()


@both
def test_normalization_and_discretization(library, tmp_path):
    layers = [library.layers.Normalization(invert=invert) for invert in (False, True)]
    layers.append(library.layers.Discretization(num_bins=4))
    for layer in layers:
        layer.adapt(floats(9, 3) * 3 + 1)
    layers += [
        library.layers.Discretization([-1.0, 0.0, 0.5], output_mode=mode)
        for mode in ("int", "multi_hot", "count")
    ]
    exported(library, tmp_path, layers, floats(4, 3), np.float32([[-1, 0, 0.5]])).check()


@both
@pytest.mark.parametrize("modes", [["one_hot"], ["multi_hot", "count"]], ids=" ".join)
def test_category_encoding(library, modes, tmp_path):
    layers = [library.layers.CategoryEncoding(5, output_mode=mode) for mode in modes]
    calls = np.int32([[4, 0, 4], [1, 2, 3]]), np.int32([[2, 2, 2]])
    exported(
        library, tmp_path, layers, *(x[:, :1] if "one_hot" in modes else x for x in calls)
    ).check()


@both
def test_a_sparse_encoding(library, tmp_path):
    layer = library.layers.Discretization([0.0, 1.0], output_mode="count", sparse=True)

    def densely(x, training):
        return tf.sparse.to_dense(layer(x))

    exported(library, tmp_path, [densely], floats(2, 3), floats(3, 3)).check()


def test_spectrograms(tmp_path):
    mel = keras.layers.MelSpectrogram(64, 16, num_mel_bins=8)
    layers = [keras.Sequential([keras.layers.Reshape([-1]), mel])]
    modes = ["log", "magnitude", "psd", "real", "imag", "stft"]
    layers += [keras.layers.STFTSpectrogram(mode, 16, 8, 32) for mode in modes]
    exported(keras, tmp_path, layers, floats(2, 100, 1), floats(1, 130, 1)).check(tolerance=1e-4)


def test_augmentations_in_a_model_in_memory():
    layers = keras.layers
    model = keras.Sequential([keras.Input((8, 8, 3)), layers.RandomFlip(), layers.RandomCrop(5, 4)])
    x = images(2, 8, 8, 3)
    assert not Saved(model, [[x]] * 2, [[model(x, training=False).numpy()]] * 2).compare().state
