"""The numbers that the TFLite and Circle schemas give to operators, options and types.

Importing either schema's Python package would take longer than most conversions, so the facts
are listed here, and a test compares them with both packages. Circle extends TFLite's schema, and
the two agree on everything below.
"""

from __future__ import annotations

from typing import NamedTuple

from canonical.ir.types import (
    BOOL,
    F16,
    F32,
    F64,
    I8,
    I16,
    I32,
    I64,
    STRING,
    U8,
    U16,
    U32,
    U64,
    foreign_dtype,
)


class Schema(NamedTuple):
    name: str
    identifier: bytes
    version: int


TFLITE = Schema("TFLite", b"TFL3", 3)
CIRCLE = Schema("Circle", b"CIR0", 0)
SCHEMAS = {".tflite": TFLITE, ".circle": CIRCLE}

# The type of the handle of a variable or a table.
RESOURCE = foreign_dtype("resource")
TENSOR_TYPES = {
    F32: 0,
    F16: 1,
    I32: 2,
    U8: 3,
    I64: 4,
    STRING: 5,
    BOOL: 6,
    I16: 7,
    I8: 9,
    F64: 10,
    U64: 12,
    U32: 15,
    U16: 16,
    RESOURCE: 13,
}
ACTIVATIONS = {"NONE": 0, "RELU": 1, "RELU_N1_TO_1": 2, "RELU6": 3, "TANH": 4}
PADDINGS = {"SAME": 0, "VALID": 1}
MIRROR_MODES = {"reflect": 0, "symmetric": 1}


class Options(NamedTuple):
    # The table's number in the union BuiltinOptions.
    number: int
    # Its fields in order, as far as we write them. _ is a retired one.
    fields: str = ""


class Builtin(NamedTuple):
    # Its number in the enum BuiltinOperator.
    code: int
    # A key of OPTIONS.
    options: str | None = None


OPTIONS = {
    "ATan2Options": Options(122),
    "AbsOptions": Options(78),
    "AddOptions": Options(11, "activation pot_scale_int16"),
    "ArgMaxOptions": Options(40, "output_type"),
    "ArgMinOptions": Options(57, "output_type"),
    "AssignVariableOptions": Options(113),
    "BatchMatMulOptions": Options(101, "adj_x adj_y"),
    "BatchToSpaceNDOptions": Options(24),
    "BitcastOptions": Options(124),
    "BitwiseXorOptions": Options(125),
    "BroadcastToOptions": Options(104),
    "CallOnceOptions": Options(103, "init_subgraph_index"),
    "CastOptions": Options(37, "in_data_type out_data_type"),
    "ConcatenationOptions": Options(10, "axis activation"),
    "Conv2DOptions": Options(1, "padding stride_w stride_h activation dilation_w dilation_h"),
    "Conv3DOptions": Options(
        106, "padding stride_d stride_w stride_h activation dilation_d dilation_w dilation_h"
    ),
    "CosOptions": Options(84),
    "CumsumOptions": Options(102, "exclusive reverse"),
    "DepthToSpaceOptions": Options(94, "block_size"),
    "DepthwiseConv2DOptions": Options(
        2, "padding stride_w stride_h depth_multiplier activation dilation_w dilation_h"
    ),
    "DequantizeOptions": Options(38),
    "DivOptions": Options(29, "activation"),
    "DynamicUpdateSliceOptions": Options(117),
    "EqualOptions": Options(53),
    "ExpOptions": Options(33),
    "ExpandDimsOptions": Options(52),
    "FillOptions": Options(68),
    "FloorDivOptions": Options(65),
    "FloorModOptions": Options(72),
    "FullyConnectedOptions": Options(
        8, "activation weights_format keep_num_dims asymmetric_quantize_inputs"
    ),
    "GatherNdOptions": Options(83),
    "GatherOptions": Options(23, "axis batch_dims"),
    "GeluOptions": Options(116, "approximate"),
    "HardSwishOptions": Options(91),
    "HashtableFindOptions": Options(108),
    "HashtableImportOptions": Options(109),
    "HashtableOptions": Options(107, "table_id key_dtype value_dtype"),
    "IfOptions": Options(92, "then_subgraph_index else_subgraph_index"),
    "L2NormOptions": Options(12, "activation"),
    "LeakyReluOptions": Options(75, "alpha"),
    "LessEqualOptions": Options(46),
    "LessOptions": Options(41),
    "LocalResponseNormalizationOptions": Options(13, "radius bias alpha beta"),
    "LogSoftmaxOptions": Options(36),
    "LogicalAndOptions": Options(62),
    "LogicalNotOptions": Options(63),
    "LogicalOrOptions": Options(60),
    "MaximumMinimumOptions": Options(39),
    "MirrorPadOptions": Options(77, "mode"),
    "MulOptions": Options(21, "activation"),
    "NegOptions": Options(42),
    "NonMaxSuppressionV4Options": Options(95),
    "NotEqualOptions": Options(54),
    "OneHotOptions": Options(61, "axis"),
    "PackOptions": Options(59, "values_count axis"),
    "PadOptions": Options(22),
    "PadV2Options": Options(43),
    "Pool2DOptions": Options(5, "padding stride_w stride_h filter_width filter_height activation"),
    "PowOptions": Options(56),
    "QuantizeOptions": Options(89),
    "RandomOptions": Options(114),
    "RangeOptions": Options(73),
    "ReadVariableOptions": Options(112),
    "ReducerOptions": Options(27, "keep_dims"),
    "ReshapeOptions": Options(17, "new_shape"),
    "ResizeBilinearOptions": Options(15, "_ _ align_corners half_pixel_centers"),
    "ResizeNearestNeighborOptions": Options(74, "align_corners half_pixel_centers"),
    "ReverseSequenceOptions": Options(87, "seq_dim batch_dim"),
    "ScatterNdOptions": Options(97),
    "SelectV2Options": Options(98),
    "ShapeOptions": Options(55, "out_type"),
    "SignOptions": Options(123),
    "SliceOptions": Options(48),
    "SoftmaxOptions": Options(9, "beta"),
    "SpaceToBatchNDOptions": Options(25),
    "SpaceToDepthOptions": Options(19, "block_size"),
    "SplitOptions": Options(35, "num_splits"),
    "SplitVOptions": Options(79, "num_splits"),
    "SquareOptions": Options(66),
    "SquaredDifferenceOptions": Options(76),
    "SqueezeOptions": Options(30, "squeeze_dims"),
    "StridedSliceOptions": Options(
        32, "begin_mask end_mask ellipsis_mask new_axis_mask shrink_axis_mask"
    ),
    "SubOptions": Options(28, "activation pot_scale_int16"),
    "TileOptions": Options(51),
    "TopKV2Options": Options(34),
    "TransposeConvOptions": Options(49, "padding stride_w stride_h activation"),
    "TransposeOptions": Options(26),
    "UniqueOptions": Options(80, "idx_out_type"),
    "UnpackOptions": Options(64, "num axis"),
    "UnsortedSegmentMaxOptions": Options(119),
    "UnsortedSegmentMinOptions": Options(120),
    "UnsortedSegmentProdOptions": Options(118),
    "UnsortedSegmentSumOptions": Options(121),
    "VarHandleOptions": Options(111, "container shared_name"),
    "WhereOptions": Options(85),
    "WhileOptions": Options(93, "cond_subgraph_index body_subgraph_index"),
}

BUILTINS = {
    "ABS": Builtin(101, "AbsOptions"),
    "ADD": Builtin(0, "AddOptions"),
    "ARG_MAX": Builtin(56, "ArgMaxOptions"),
    "ARG_MIN": Builtin(79, "ArgMinOptions"),
    "ASSIGN_VARIABLE": Builtin(144, "AssignVariableOptions"),
    "ATAN2": Builtin(156, "ATan2Options"),
    "AVERAGE_POOL_2D": Builtin(1, "Pool2DOptions"),
    "BATCH_MATMUL": Builtin(126, "BatchMatMulOptions"),
    "BATCH_TO_SPACE_ND": Builtin(37, "BatchToSpaceNDOptions"),
    "BITCAST": Builtin(159, "BitcastOptions"),
    "BITWISE_XOR": Builtin(160, "BitwiseXorOptions"),
    "BROADCAST_TO": Builtin(130, "BroadcastToOptions"),
    "CALL_ONCE": Builtin(129, "CallOnceOptions"),
    "CAST": Builtin(53, "CastOptions"),
    "CEIL": Builtin(104),
    "CONCATENATION": Builtin(2, "ConcatenationOptions"),
    "CONV_2D": Builtin(3, "Conv2DOptions"),
    "CONV_3D": Builtin(132, "Conv3DOptions"),
    "CONV_3D_TRANSPOSE": Builtin(141, "Conv3DOptions"),
    "COS": Builtin(108, "CosOptions"),
    "CUMSUM": Builtin(128, "CumsumOptions"),
    "CUSTOM": Builtin(32),
    "DEPTHWISE_CONV_2D": Builtin(4, "DepthwiseConv2DOptions"),
    "DEPTH_TO_SPACE": Builtin(5, "DepthToSpaceOptions"),
    "DEQUANTIZE": Builtin(6, "DequantizeOptions"),
    "DIV": Builtin(42, "DivOptions"),
    "DYNAMIC_UPDATE_SLICE": Builtin(151, "DynamicUpdateSliceOptions"),
    "ELU": Builtin(111),
    "EQUAL": Builtin(71, "EqualOptions"),
    "EXP": Builtin(47, "ExpOptions"),
    "EXPAND_DIMS": Builtin(70, "ExpandDimsOptions"),
    "FILL": Builtin(94, "FillOptions"),
    "FLOOR": Builtin(8),
    "FLOOR_DIV": Builtin(90, "FloorDivOptions"),
    "FLOOR_MOD": Builtin(95, "FloorModOptions"),
    "FULLY_CONNECTED": Builtin(9, "FullyConnectedOptions"),
    "GATHER": Builtin(36, "GatherOptions"),
    "GATHER_ND": Builtin(107, "GatherNdOptions"),
    "GELU": Builtin(150, "GeluOptions"),
    "HARD_SWISH": Builtin(117, "HardSwishOptions"),
    "HASHTABLE": Builtin(136, "HashtableOptions"),
    "HASHTABLE_FIND": Builtin(137, "HashtableFindOptions"),
    "HASHTABLE_IMPORT": Builtin(138, "HashtableImportOptions"),
    "IF": Builtin(118, "IfOptions"),
    "L2_NORMALIZATION": Builtin(11, "L2NormOptions"),
    "LEAKY_RELU": Builtin(98, "LeakyReluOptions"),
    "LESS": Builtin(58, "LessOptions"),
    "LESS_EQUAL": Builtin(63, "LessEqualOptions"),
    "LOCAL_RESPONSE_NORMALIZATION": Builtin(13, "LocalResponseNormalizationOptions"),
    "LOG": Builtin(73),
    "LOGICAL_AND": Builtin(86, "LogicalAndOptions"),
    "LOGICAL_NOT": Builtin(87, "LogicalNotOptions"),
    "LOGICAL_OR": Builtin(84, "LogicalOrOptions"),
    "LOGISTIC": Builtin(14),
    "LOG_SOFTMAX": Builtin(50, "LogSoftmaxOptions"),
    "MAXIMUM": Builtin(55, "MaximumMinimumOptions"),
    "MAX_POOL_2D": Builtin(17, "Pool2DOptions"),
    "MEAN": Builtin(40, "ReducerOptions"),
    "MINIMUM": Builtin(57, "MaximumMinimumOptions"),
    "MIRROR_PAD": Builtin(100, "MirrorPadOptions"),
    "MUL": Builtin(18, "MulOptions"),
    "NEG": Builtin(59, "NegOptions"),
    "NON_MAX_SUPPRESSION_V4": Builtin(120, "NonMaxSuppressionV4Options"),
    "NOT_EQUAL": Builtin(72, "NotEqualOptions"),
    "ONE_HOT": Builtin(85, "OneHotOptions"),
    "PACK": Builtin(83, "PackOptions"),
    "PAD": Builtin(34, "PadOptions"),
    "PADV2": Builtin(60, "PadV2Options"),
    "POW": Builtin(78, "PowOptions"),
    "PRELU": Builtin(54),
    "QUANTIZE": Builtin(114, "QuantizeOptions"),
    "RANDOM_STANDARD_NORMAL": Builtin(146, "RandomOptions"),
    "RANDOM_UNIFORM": Builtin(148, "RandomOptions"),
    "RANGE": Builtin(96, "RangeOptions"),
    "READ_VARIABLE": Builtin(143, "ReadVariableOptions"),
    "REDUCE_ALL": Builtin(140, "ReducerOptions"),
    "REDUCE_ANY": Builtin(91, "ReducerOptions"),
    "REDUCE_MAX": Builtin(82, "ReducerOptions"),
    "REDUCE_MIN": Builtin(89, "ReducerOptions"),
    "REDUCE_PROD": Builtin(81, "ReducerOptions"),
    "RELU": Builtin(19),
    "RELU6": Builtin(21),
    "RELU_N1_TO_1": Builtin(20),
    "RESHAPE": Builtin(22, "ReshapeOptions"),
    "RESIZE_BILINEAR": Builtin(23, "ResizeBilinearOptions"),
    "RESIZE_NEAREST_NEIGHBOR": Builtin(97, "ResizeNearestNeighborOptions"),
    "REVERSE_SEQUENCE": Builtin(112, "ReverseSequenceOptions"),
    "ROUND": Builtin(116),
    "RSQRT": Builtin(76),
    "SCATTER_ND": Builtin(122, "ScatterNdOptions"),
    "SELECT_V2": Builtin(123, "SelectV2Options"),
    "SHAPE": Builtin(77, "ShapeOptions"),
    "SIGN": Builtin(158, "SignOptions"),
    "SIN": Builtin(66),
    "SLICE": Builtin(65, "SliceOptions"),
    "SOFTMAX": Builtin(25, "SoftmaxOptions"),
    "SPACE_TO_BATCH_ND": Builtin(38, "SpaceToBatchNDOptions"),
    "SPACE_TO_DEPTH": Builtin(26, "SpaceToDepthOptions"),
    "SPLIT": Builtin(49, "SplitOptions"),
    "SPLIT_V": Builtin(102, "SplitVOptions"),
    "SQRT": Builtin(75),
    "SQUARE": Builtin(92, "SquareOptions"),
    "SQUARED_DIFFERENCE": Builtin(99, "SquaredDifferenceOptions"),
    "SQUEEZE": Builtin(43, "SqueezeOptions"),
    "STRIDED_SLICE": Builtin(45, "StridedSliceOptions"),
    "SUB": Builtin(41, "SubOptions"),
    "SUM": Builtin(74, "ReducerOptions"),
    "TANH": Builtin(28),
    "TILE": Builtin(69, "TileOptions"),
    "TOPK_V2": Builtin(48, "TopKV2Options"),
    "TRANSPOSE": Builtin(39, "TransposeOptions"),
    "TRANSPOSE_CONV": Builtin(67, "TransposeConvOptions"),
    "UNIQUE": Builtin(103, "UniqueOptions"),
    "UNPACK": Builtin(88, "UnpackOptions"),
    "UNSORTED_SEGMENT_MAX": Builtin(154, "UnsortedSegmentMaxOptions"),
    "UNSORTED_SEGMENT_MIN": Builtin(157, "UnsortedSegmentMinOptions"),
    "UNSORTED_SEGMENT_PROD": Builtin(153, "UnsortedSegmentProdOptions"),
    "UNSORTED_SEGMENT_SUM": Builtin(155, "UnsortedSegmentSumOptions"),
    "VAR_HANDLE": Builtin(142, "VarHandleOptions"),
    "WHERE": Builtin(109, "WhereOptions"),
    "WHILE": Builtin(119, "WhileOptions"),
}
