"""The canonical dialect: one module for each family, one class for each op."""

from canonical.ir.op import Const as Const
from canonical.ops.activations import *
from canonical.ops.blocks import *
from canonical.ops.control import *
from canonical.ops.elementwise import *
from canonical.ops.image import *
from canonical.ops.indexing import *
from canonical.ops.layout import *
from canonical.ops.linear import *
from canonical.ops.norms import *
from canonical.ops.pooling import *
from canonical.ops.quantization import *
from canonical.ops.recurrent import *
from canonical.ops.reductions import *
from canonical.ops.sources import *
