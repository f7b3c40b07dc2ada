"""The low-precision pipeline, which `--quantized` switches on.

In the descriptions, FQ is a FakeQuant, Q a Quantize and D a Dequantize with scale s and zero
point z. Of two rules at one node, the one imported first is tried first.
"""

from canonical.passes.quantization import weights as weights
