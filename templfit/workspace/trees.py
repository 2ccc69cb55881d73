"""The tree of a workspace: its channels, with their samples, pdfs, formulas and variables."""

from collections.abc import Sequence
from functools import partial

from templfit.base.errors import counted
from templfit.edit.editing import matching, names_of
from templfit.model.channels import Channel
from templfit.model.declared import Declared
from templfit.model.declared_model import DeclaredModel
from templfit.model.events import UnbinnedChannel
from templfit.model.pdfs.tree import Node, Tree, TreeBuilder, observable_node, parameter_node


def workspace_tree(workspace: DeclaredModel, channels: Sequence[str] | str) -> Tree:
    chosen = matching(channels, names_of(workspace.all_channels), "channel", workspace.source)
    builder = TreeBuilder(workspace.declared.formulas, partial(_parameter, workspace.declared))
    roots = []
    for channel in workspace.all_channels:
        if channel.name in chosen:
            node = _binned(builder, channel) if isinstance(channel, Channel) else _unbinned(builder, channel)
            roots.append(builder.add(node))
    return builder.tree(roots)


def _unbinned(builder: TreeBuilder, channel: UnbinnedChannel) -> Node:
    builder.use_observables(
        {item.name: observable_node(item.name, item.range, item.states, item.unit) for item in channel.observables}
    )
    return Node("channel", channel.name, "unbinned channel", inputs=(builder.pdf(channel.pdf),))


def _binned(builder: TreeBuilder, channel: Channel) -> Node:
    axes = zip(channel.observable_names, channel.axes or (), strict=True)
    builder.use_observables(
        {name: observable_node(name, (axis.edges[0], axis.edges[-1]), None, axis.unit) for name, axis in axes}
    )
    samples = []
    for sample in channel.samples:
        inputs = [] if sample.pdf is None else [builder.pdf(sample.pdf)]
        inputs += [builder.named(name) for modifier in sample.modifiers for name in modifier.parameter_names()]
        node = Node("sample", sample.name, f"sample of {channel.name}", inputs=tuple(dict.fromkeys(inputs)))
        samples.append(builder.add(node))
    return Node("channel", channel.name, f"channel of {counted(channel.bins, 'bin')}", inputs=tuple(samples))


def _parameter(declared: Declared, name: str) -> Node:
    if name in declared.sets and declared.sets[name].per_bin:
        return Node("parameter", name, counted(declared.sets[name].size, "component"))
    item, index = (declared.sets[name], 0) if name in declared.sets else declared.components[name]
    return parameter_node(name, item.inits[index], item.limits(index), item.fixed[index], item.constraint)
