"""Post-training quantization: from a float graph and samples, to layers that compute in integers.

    samples → placement → statistics → plan (equalization, ranges, rounding) → assembly

`search` chooses among plans, and `candidate` puts the chosen one through the passes of --quantized
and measures it. `pipeline` runs it all.
"""
