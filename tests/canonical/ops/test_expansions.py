"""An op's expansion must compute what its kernel does, with fixed sizes and unknown ones."""

import itertools

import numpy as np
import pytest

import canonical
from canonical import Builder, ops
from canonical.ir.dims import unknown
from canonical.rewrite.legalize import expand
from tests.support.harness import assert_same, floats, ints, strings, weights

WIDE = np.concatenate([np.linspace(-8, 8, 33), [-100, -1e-4, 1e-4, 100]]).astype("float32")
IMAGE = floats(2, 4, 6, 8)
BOXES = np.array([[0, 0, 1, 1], [0.2, 0.9, 0.7, 0.1], [-0.3, 0.1, 0.6, 1.4]], "float32")
EITHER = (False, True)


def with_each(inputs, **choices):
    """The inputs with every combination of the attributes."""
    settings = itertools.product(*choices.values())
    return [(inputs, dict(zip(choices, setting, strict=True))) for setting in settings]


PLAIN = (
    ops.Erfc,
    ops.Relu,
    ops.Sigmoid,
    ops.Elu,
    ops.Softplus,
    ops.Softsign,
    ops.HardSwish,
    ops.Mish,
)
EXAMPLES = dict.fromkeys(PLAIN, with_each([WIDE])) | {
    ops.RaggedJoin: with_each(
        [strings(7), np.array([1, 1, 2, 6, 6], "int32")], separator=["", ", "]
    ),
    ops.Rsqrt: with_each([abs(weights(9))]),
    ops.Clamp: with_each([WIDE], low=[-1.0, 0.0], high=[0.0, 6.0]),
    ops.LeakyRelu: with_each([WIDE], alpha=[0.2, -1.0, 3.0]),
    ops.PRelu: with_each([IMAGE, weights(6, 1)]),
    ops.HardSigmoid: with_each([WIDE], slope=[0.2, -1 / 6]),
    ops.Swish: with_each([WIDE], beta=[1.0, -1.7]),
    ops.Gelu: with_each([WIDE], approximate=EITHER),
    ops.Softmax: with_each([IMAGE * 50], axis=[0, 3]),
    ops.LogSoftmax: with_each([IMAGE * 50], axis=[0, 3]),
    ops.Split: with_each([IMAGE], axis=[2], lengths=[(2, 4), (1, 0, 5)]),
    ops.MirrorPad: with_each(
        [floats(3, 4)], before=[(0, 3), (2, 1)], after=[(2, 0)], mode=["reflect", "symmetric"]
    ),
    ops.DepthToSpace: with_each([IMAGE], block=[2], depth_first=EITHER),
    ops.SpaceToDepth: with_each([IMAGE], block=[2]),
    ops.SpaceToBatch: with_each([IMAGE], blocks=[(3, 2)], before=[(2, 1)], after=[(0, 1)]),
    ops.BatchToSpace: with_each(
        [floats(6, 2, 3, 2)], blocks=[(3, 2)], before=[(2, 0)], after=[(0, 1)]
    ),
    ops.OneHot: with_each(
        [ints(2, 3, low=-1, high=4), floats(), weights()], depth=[4], axis=[0, 2]
    ),
    ops.ReverseSequence: with_each([IMAGE, np.array([4, 0, 1, 3])], axis=[2, 3], batch_axis=[1]),
    ops.Resize: with_each(
        [IMAGE],
        shape=[(7, 4), (1, 12)],
        method=["nearest", "linear"],
        coordinates=["asymmetric", "align_corners", "half_pixel"],
    ),
    ops.CropAndResize: with_each(
        [IMAGE, BOXES, np.array([1, 0, 1], "int32")],
        shape=[(3, 4), (1, 2)],
        method=["nearest", "linear"],
        fill=[-2.5],
    ),
    ops.DetectionPostProcess: with_each(
        [floats(1, 30, 4), floats(1, 30, 4, seed=1), floats(30, 4, low=0.2, high=0.8)],
        use_regular_nms=EITHER,
        max_classes_per_detection=[1, 4],
        **{name: [3] for name in ("num_classes", "detections_per_class")},
        **{name: [0.4] for name in ("nms_score_threshold", "nms_iou_threshold")},
        **{f"{axis}_scale": [5.0] for axis in "yxhw"},
        max_detections=[12],
    ),
    ops.L2Normalize: with_each([IMAGE], axes=[(3,), (0, 2)], epsilon=[2.0], adds_epsilon=EITHER),
    ops.Normalize: [
        *with_each([IMAGE], axes=[(3,), (1, 2)], epsilon=[0.5], epsilon_inside=EITHER),
        *with_each(
            [IMAGE, weights(8), floats(8)], axes=[(3,)], epsilon=[0.5], epsilon_inside=[True]
        ),
    ],
    ops.LocalResponseNorm: with_each(
        [IMAGE], radius=[0, 2, 9], bias=[1.5], alpha=[0.3], beta=[0.75]
    ),
}


def run_once(op, arrays, attrs, *, expands, knows_sizes):
    b = Builder()
    feeds = {f"x{position}": array for position, array in enumerate(arrays)}
    inputs = [b.input(name, array.dtype, array.shape) for name, array in feeds.items()]
    if not knows_sizes:  # The last size stays known, as channels do.
        inputs[0].shape = (*(unknown() for _ in inputs[0].shape[:-1]), inputs[0].shape[-1])
    results = b.emit_all(op, *inputs, **attrs)
    if expands:
        expansion = expand(b, results[0].node)
        results = expansion if isinstance(expansion, list) else [expansion]
    graph = b.finish({f"y{position}": result for position, result in enumerate(results)})
    canonical.verify(graph)
    assert any(node.op is op for node in graph.nodes) != expands
    return list(canonical.run(graph, feeds).values())


@pytest.mark.parametrize("knows_sizes", EITHER)
@pytest.mark.parametrize("op", EXAMPLES, ids=lambda op: op.name)
def test_an_expansion_agrees_with_the_kernel(op, knows_sizes):
    for arrays, attrs in EXAMPLES[op]:
        want = run_once(op, arrays, attrs, expands=False, knows_sizes=True)
        got = run_once(op, arrays, attrs, expands=True, knows_sizes=knows_sizes)
        assert_same(got, want, 1e-6, str(attrs))


@pytest.mark.parametrize("dtype, reach, tolerance", [("float32", 9, 1e-5), ("float64", 26, 1e-12)])
def test_erfc_keeps_its_digits_in_the_tail(dtype, reach, tolerance):
    x = np.array([*np.linspace(-3, reach, 500), np.inf, -np.inf, np.nan], dtype)
    got = run_once(ops.Erfc, [x], {}, expands=True, knows_sizes=True)
    np.testing.assert_allclose(got[0], ops.Erfc.run(x), tolerance)
