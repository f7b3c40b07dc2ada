"""The parsers of Examples. Their dense features are inputs, so what is left of one is refused."""

from __future__ import annotations

from typing import NoReturn

from canonical.builder import Builder
from canonical.errors import UnsupportedError
from moco_py.importer.examples import PARSERS, Port, parser_ports
from moco_py.lowering.table import canonicalizer
from moco_py.lowering.tf_op import TFOp


@canonicalizer(*PARSERS)
def parse_example(b: Builder, op: TFOp) -> NoReturn:
    keys = {name: op.get(name, ()) for name in ("sparse_keys", "dense_keys")}
    counts = {name: op.get(name, 0) for name in ("Nsparse", "Ndense")}
    ports = parser_ports(op.type, keys | counts, op.constant)
    read = [port for port, output in zip(ports, op.node.outputs, strict=False) if output.users]
    features = ", ".join(_described(feature, ports) for feature in dict.fromkeys(read))
    where = ", but not straight from an input" if any(x.kind == "dense" for x in read) else ""
    raise UnsupportedError(f"parses {features}{where}")


def _described(feature: Port, ports: list[Port]) -> str:
    """With its outputs, since a cut after the parser names them by number alone."""
    numbers = " ".join(f":{number}" for number, port in enumerate(ports) if port == feature)
    return f"the {feature.kind} feature '{feature.key}' ({numbers})"
