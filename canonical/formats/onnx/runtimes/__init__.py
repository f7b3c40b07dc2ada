"""What other runtimes than ONNX Runtime need. Each module adds to the table in `backend`.

They are imported in the order in which their entries are tried.
"""

# isort: off
from canonical.formats.onnx.runtimes import missing_operators as missing_operators
from canonical.formats.onnx.runtimes import limits as limits
from canonical.formats.onnx.runtimes import opencv_forms as opencv_forms
from canonical.formats.onnx.runtimes import opencv_faults as opencv_faults
from canonical.formats.onnx.runtimes import openvino_faults as openvino_faults
from canonical.formats.onnx.runtimes import openvino_shuffles as openvino_shuffles
from canonical.formats.onnx.runtimes import dtypes as dtypes
from canonical.formats.onnx.runtimes import ranks as ranks
