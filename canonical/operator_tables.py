"""The ONNX operators that runtimes have, among those that moco can write."""

from __future__ import annotations

_FLOATS = frozenset({"float16", "float32"})
_NUMBERS = _FLOATS | {"int32", "int64"}


class OperatorTable:
    """Each argument lists operators, by the dtypes of their data: any that the runtime has,
    any but bool, or only floats."""

    def __init__(self, *, any_dtype: str, numbers: str = "", floats: str = "") -> None:
        self._dtypes: dict[str, frozenset[str] | None] = dict.fromkeys(any_dtype.split())
        self._dtypes |= dict.fromkeys(numbers.split(), _NUMBERS)
        self._dtypes |= dict.fromkeys(floats.split(), _FLOATS)

    def __contains__(self, operator: str) -> bool:
        return operator in self._dtypes

    def takes(self, operator: str, dtype: str) -> bool:
        dtypes = self._dtypes[operator]
        return dtypes is None or dtype in dtypes


# What both 4.11 and 5.1 compute rightly, of those in modules/dnn/src/onnx/onnx_importer.cpp.
# Version 4 also reads GRU, QuantizeLinear, DequantizeLinear and ScatterElements, but only in part.
OPENCV_OPERATORS = OperatorTable(
    any_dtype="Cast Concat Expand Gather Identity Not Reshape Slice Split Squeeze Tile Transpose",
    numbers="""
        Abs Add ArgMax ArgMin CumSum Div Equal Less LessOrEqual Max Min Mod Mul Neg Pad ReduceMax
        ReduceMin ReduceProd ReduceSum ScatterND Sign Sub TopK Where
    """,
    floats="""
        Atan AveragePool BatchNormalization Ceil Clip Conv ConvTranspose Cos DepthToSpace Elu Erf
        Exp Floor Gelu Gemm GlobalAveragePool GlobalMaxPool HardSigmoid HardSwish
        InstanceNormalization LRN LSTM LayerNormalization LeakyRelu Log MatMul MaxPool
        PRelu Pow Reciprocal ReduceMean Relu Resize Round Sigmoid Sin Softmax Softsign
        SpaceToDepth Sqrt Sum Tanh
    """,
)

# src/frontends/onnx/docs/supported_ops.md. The tests run each in version 2026.5.
OPENVINO_OPERATORS = OperatorTable(
    any_dtype="""
        Abs Add And ArgMax ArgMin Atan AveragePool BatchNormalization BitwiseAnd BitwiseNot
        BitwiseOr BitwiseXor Cast Ceil Clip Concat ConstantOfShape Conv ConvTranspose Cos CumSum
        DepthToSpace DequantizeLinear Div Elu Equal Erf Exp Expand Floor GRU Gather GatherND Gelu
        Gemm GlobalAveragePool GlobalMaxPool HardSigmoid HardSwish Identity If InstanceNormalization
        IsNaN LRN LSTM LayerNormalization LeakyRelu Less LessOrEqual Log LogSoftmax Loop MatMul Max
        MaxPool Min Mish Mod Mul Neg NonMaxSuppression NonZero Not Or PRelu Pad Pow QuantizeLinear
        RNN RandomNormal RandomNormalLike RandomUniform RandomUniformLike Range Reciprocal
        ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum Relu Reshape Resize ReverseSequence
        Round ScatterElements ScatterND Shape Sigmoid Sign Sin Size Slice Softmax Softplus Softsign
        SpaceToDepth Split Sqrt Squeeze Sub Tanh Tile TopK Transpose Unique Unsqueeze Where Xor
    """
)

# docs/operators.md of onnx-tensorrt, for TensorRT 10.15.
TENSORRT_OPERATORS = OperatorTable(
    any_dtype="""
        And Cast Concat DequantizeLinear Expand Gather GatherND Identity If Loop Not Or Reshape
        ReverseSequence Shape Size Slice Split Squeeze Tile Transpose Unsqueeze Where Xor
    """,
    numbers="""
        Abs Add ArgMax ArgMin DepthToSpace Div Equal IsNaN Less LessOrEqual Max Min Mod Mul Neg Pad
        Pow Range ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum Relu ScatterElements
        ScatterND Sign SpaceToDepth Sub TopK
    """,
    floats="""
        Atan AveragePool BatchNormalization Ceil Clip Conv ConvTranspose Cos CumSum Elu Erf Exp
        Floor GRU Gelu Gemm GlobalAveragePool GlobalMaxPool HardSigmoid HardSwish
        InstanceNormalization LRN LSTM LayerNormalization LeakyRelu Log LogSoftmax MatMul MaxPool
        Mish NonMaxSuppression NonZero PRelu QuantizeLinear RNN RandomNormal RandomNormalLike
        RandomUniform RandomUniformLike Reciprocal Resize Round Sigmoid Sin Softmax Softplus
        Softsign Sqrt Tanh
    """,
)
