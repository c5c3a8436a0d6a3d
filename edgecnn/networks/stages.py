"""A network as a row of stages, each of which can run, and learn, without the others."""

from collections.abc import Collection

from torch import fx, nn


class _Tracer(fx.Tracer):
    """Keeps each of `layers` as one node, even where a cut has made it several."""

    def __init__(self, layers: Collection[str]) -> None:
        super().__init__()
        self._layers = layers

    def is_leaf_module(self, module: nn.Module, name: str) -> bool:
        return name in self._layers or super().is_leaf_module(module, name)


def split_into_stages(module: nn.Module, layers: Collection[str]) -> dict[str, nn.Module]:
    """Stages in the order in which they run, each under the name of the layer that follows it.

    A stage ends where the input of one of `layers` is all that the rest of the network needs, so a
    residual block stays whole. Stages share their weights with `module`. What follows the last of
    them is left out. Tracing raises whatever the module's own code makes of it.
    """
    root = nn.Sequential(module)  # so that the module's own hooks are traced too
    names = {f"0.{name}": name for name in layers}
    image, *nodes = _Tracer(names).trace(root).nodes
    last_reader = {value: node for node in nodes for value in node.all_input_nodes}
    stages: dict[str, nn.Module] = {}
    graph, needed = fx.Graph(), {image}
    copies = {image: graph.placeholder("x")}
    for node in nodes:
        is_layer = node.op == "call_module" and node.target in names
        if is_layer and needed == {node.args[0]} and node.args[0] is not image:
            graph.output(copies[node.args[0]])
            stages[names[node.target]] = fx.GraphModule(root, graph)
            graph = fx.Graph()
            copies = {node.args[0]: graph.placeholder("x")}
        copies[node] = graph.node_copy(node, copies.__getitem__)
        needed = {value for value in (*needed, node) if last_reader.get(value, node) is not node}
    return stages
