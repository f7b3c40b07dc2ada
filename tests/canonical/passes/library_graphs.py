"""Small graphs that the libraries' own code builds, each under the passes that it is there for."""

import einops
import keras
import numpy as np
import tensorflow as tf
import tf_keras
from keras.src.applications import densenet, inception_v3, resnet
from tf_keras.src.applications import mobilenet_v3

from tests.support.harness import floats, freeze, ints, trace, v1, weights

layers = keras.layers
IMAGE = floats(1, 8, 8, 4)
SEQUENCE = floats(2, 5, 3)

# Each function that makes a graph, with the passes that must rewrite it.
GRAPHS = {}


def fires(*names):
    def register(make):
        GRAPHS[make] = names
        return make

    return register


def network(build, feed, library=keras):
    """A frozen Keras model, with weights as varied as training leaves them."""
    x = library.Input(feed.shape[1:])
    model = library.Model(x, build(x))
    for seed, variable in enumerate(model.weights):
        values = weights(*variable.shape, seed=seed)
        if "variance" in variable.name or "gamma" in variable.name:
            values = np.abs(values) + 0.5
        variable.assign(values)
    return freeze(model, feed)


# Activations


@fires("FuseHardSwish")
def mobilenet_v3_activation():
    return network(mobilenet_v3.hard_swish, IMAGE * 3, tf_keras)


@fires("FuseSwish", "RemoveNoOps")
def silu():
    return trace(tf.nn.silu, IMAGE)


@fires("FuseMish")
def mish():
    return trace(keras.activations.mish, IMAGE)


@fires("FuseGelu")
def gelu():
    return trace(lambda x: keras.ops.gelu(tf.nn.gelu(x), approximate=True), IMAGE)


@fires("FuseHardSigmoid")
def hard_sigmoid():
    return trace(keras.ops.hard_sigmoid, IMAGE * 3)


@fires("FuseClamp")
def capped_leaky_relu():
    return trace(lambda x: keras.activations.relu(x, negative_slope=0.1, max_value=1.5), IMAGE)


@fires("FusePRelu")
def prelu():
    return network(layers.PReLU(), SEQUENCE)


@fires("FuseLeakyRelu")
def prelu_with_one_slope():
    return network(tf_keras.layers.PReLU(shared_axes=[1, 2]), SEQUENCE, tf_keras)


@fires("FuseSoftmax")
def softmax_over_a_tuple_of_axes():
    return trace(lambda x: tf_keras.activations.softmax(x, axis=(1,)), SEQUENCE)


# Blocks of keras.applications


@fires("FuseChannelReversal", "SimplifySlices")
def resnet_preprocessing():
    def build(x):
        return layers.Conv2D(4, 3)(resnet.preprocess_input(x))

    return network(build, floats(1, 6, 6, 3, low=0, high=255))


@fires("MergeSummedConvs", "PropagateStrides")
def resnet_stages():
    def build(x):
        x = resnet.stack_residual_blocks_v1(x, 4, 2, stride1=1, name="first")
        return resnet.stack_residual_blocks_v1(x, 4, 1, name="second")

    return network(build, IMAGE)


@fires("FusePreActivationBatchNorm")
def resnet_v2_stage():
    return network(lambda x: resnet.stack_residual_blocks_v2(x, 2, 2, name="stage"), IMAGE)


@fires("PoolBeforeConv")
def densenet_transition():
    return network(lambda x: densenet.transition_block(x, 0.5, "transition"), floats(1, 4, 4, 32))


@fires("ConvBeforePool", "ConstantFolding", "FuseBinaryIntoPreceding")
def inception_pooling_branch():
    def build(x):
        return inception_v3.conv2d_bn(layers.AveragePooling2D(3, 1, "same")(x), 2, 1, 1)

    return network(build, IMAGE)


# Keras layers


@fires("FuseNearestUpsample", "MergeResizes", "ConvBeforeResize")
def upsampled_projection():
    return network(lambda x: layers.Conv2D(2, 1)(layers.UpSampling2D()(x)), IMAGE)


@fires("FusePadIntoTransposedConv")
def padded_transposed_convolution():
    def build(x):
        return layers.Conv2DTranspose(2, 3, padding="same")(layers.ZeroPadding2D()(x))

    return network(build, IMAGE)


@fires("FuseMeanVarianceNorm", "ShareDuplicates")
def layer_normalization():
    return network(layers.LayerNormalization(), SEQUENCE)


@fires("FuseL2Normalize")
def unit_normalization():
    return network(tf_keras.layers.UnitNormalization(), SEQUENCE, tf_keras)


@fires("FuseDilatedConv")
def dilated_convolution():
    return trace(lambda x: tf.nn.atrous_conv2d(x, weights(3, 3, 4, 2), 2, "SAME"), IMAGE)


@fires("FusePad", "SinkRelu", "FuseMulIntoFollowing")
def stem():
    stack = [
        layers.Rescaling(1 / 255),
        layers.ZeroPadding2D(),
        layers.Conv2D(2, 3, activation="relu"),
        layers.MaxPooling2D(),
    ]
    return network(keras.Sequential(stack), floats(1, 8, 8, 3, low=0, high=255))


@fires("FuseAddIntoFollowing")
def batch_norm_between_dense_layers():
    stack = [layers.Dense(6, activation="relu"), layers.BatchNormalization(), layers.Dense(2)]
    return network(keras.Sequential(stack), floats(2, 5))


@fires("FuseSplitConcat", "MergeReshapes")
def time_distributed():
    return network(layers.TimeDistributed(layers.Activation("linear")), SEQUENCE)


@fires("MergeConcats")
def nested_concatenations():
    def build(x):
        inner = layers.Concatenate()([x, layers.Dense(2)(x)])
        return layers.Concatenate()([inner, layers.Dense(2)(x)])

    return network(build, SEQUENCE)


@fires("SinkReshape", "SimplifyMatMulLayout", "SinkTranspose")
def attention():
    return network(lambda x: layers.MultiHeadAttention(2, 2)(x, x), SEQUENCE)


@fires("FuseLoopToSequence", "FuseDirections", "RemoveDeadNodes", "ExpandSequenceToLoop")
def bidirectional_lstm():
    return network(layers.Bidirectional(layers.LSTM(2)), SEQUENCE)


@fires("FuseCellChain")
def unrolled_lstm():
    return network(layers.LSTM(2, unroll=True), floats(2, 4, 3))


@fires("ExpandCells", "ReplaceTransposeByReshape")
def lstm_of_one_step():
    return network(layers.LSTM(3), floats(2, 1, 3))


# TensorFlow's and Keras's functions


@fires("RemoveCastBeforeWhere")
def nonzero():
    return trace(keras.ops.nonzero, ints(3, 4, low=-1, high=1))


@fires("UseIntegerDivision")
def center_crop_of_any_size():
    return trace(tf_keras.layers.CenterCrop(4, 3), floats(1, 7, 6, 2), also=[[floats(1, 3, 8, 2)]])


@fires("FuseSubDiv", "MoveReshapeAcrossReduce")
def matrix_exponential():
    return trace(tf.linalg.expm, floats(2, 2))


@fires("SimplifySizes", "RemoveEmptyConcatInputs", "FuseAffineChain")
def frames_of_any_length():
    return trace(lambda x: tf.signal.frame(x, 2, 1), floats(2, 6), also=[[floats(3, 8)]])


@fires("RemoveBroadcast")
def sigmoid_cross_entropy():
    def feeds(batch):
        return floats(batch, 6, low=0, high=1), floats(batch, 6)

    return trace(tf.nn.sigmoid_cross_entropy_with_logits, *feeds(2), also=[feeds(3)])


@fires("FuseConcatReduce")
def global_norm():
    return trace(lambda *xs: tf.linalg.global_norm(xs), IMAGE, SEQUENCE)


@fires("RemoveZeroChannels")
def spectrogram_and_back():
    def build(x):
        return tf.signal.inverse_stft(tf.signal.stft(x, 8, 4), 8, 4)

    return trace(build, floats(2, 32))


@fires("FoldSelect", "MergeReductions")
def smoothed_cross_entropy():
    def build(labels, logits):
        return v1.losses.softmax_cross_entropy(labels, logits, label_smoothing=0.1)

    return trace(build, floats(2, 6, low=0, high=1), floats(2, 6))


@fires("RemoveIdleDropout")
def dropout_with_a_fixed_rate():
    def build(x):
        return tf.nn.dropout(tf.tanh(x), v1.placeholder(tf.float32, [], "rate"))

    return trace(build, SEQUENCE, fix={"rate:0": 0.0})


@fires("HoistInvariants", "SimplifyGather")
def crop_of_each_image():
    def build(x):
        return tf.map_fn(lambda image: tf.image.resize_with_crop_or_pad(image, 5, 9), x)

    return trace(build, IMAGE, also=[[floats(2, 4, 8, 4)]])


# einops


@fires("FuseDepthToSpace")
def pixel_shuffle():
    return trace(
        lambda x: einops.rearrange(x, "b h w (p q c) -> b (h p) (w q) c", p=2, q=2),
        floats(1, 3, 3, 8),
    )


@fires("FuseChannelShuffle")
def channel_shuffle():
    return trace(
        lambda x: einops.rearrange(x, "b h w (g c) -> b h w (c g)", g=2), floats(1, 3, 3, 8)
    )
