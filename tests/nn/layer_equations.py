"""Each graph layer's equation, as loops over a list of (sender, type, receiver).

A function takes the layer for its weights only, and returns the nodes before the
activation. Batch norm uses the statistics of the nodes, as in training.
"""

from collections import Counter

import numpy as np
from scipy.linalg import block_diag
from scipy.special import expit, softmax


def array(variable):
    return np.asarray(variable[...], np.float64)


def dense(layer, inputs):
    bias = 0 if layer.bias is None else array(layer.bias)
    return inputs @ array(layer.kernel) + bias


def batch_norm(norm, nodes):
    standard = (nodes - nodes.mean(0)) / np.sqrt(nodes.var(0) + 1e-5)
    return standard * array(norm.scale) + array(norm.bias)


def leaky(values):
    return np.where(values > 0, values, 0.2 * values)


def into(edges, node):
    return [(sender, kind) for sender, kind, receiver in edges if receiver == node]


def means_by_type(nodes, edges, node):
    pairs = into(edges, node)
    return {
        kind: np.mean([nodes[j] for j, other in pairs if other == kind], axis=0)
        for _, kind in pairs
    }


def type_vectors(layer, relations):
    own = array(layer.own_types)
    shared = own.shape[1] == relations.shape[1]
    return np.concatenate([relations, own]) if shared else own


def rgcn(layer, nodes, relations, edges):
    matrices = np.array([block_diag(*blocks) for blocks in array(layer.matrices)])
    if layer.mixtures is not None:
        matrices = [
            sum(weight * basis for weight, basis in zip(mixture, matrices, strict=True))
            for mixture in array(layer.mixtures)
        ]
    outputs = dense(layer.centre, nodes)
    for i in range(len(nodes)):
        for kind, mean in means_by_type(nodes, edges, i).items():
            outputs[i] += mean @ matrices[kind]
    return outputs


def compgcn(layer, nodes, relations, edges):
    compose = {
        "subtraction": lambda h, z: h - z,
        "product": lambda h, z: h * z,
        "correlation": lambda h, z: np.array(
            [h @ np.roll(z, -shift) for shift in range(len(h))]
        ),
    }[layer.composition]
    count, types = len(relations) // 2, type_vectors(layer, relations)
    forward, backward, loop = array(layer.matrices)

    def is_inverse(kind):
        return count <= kind < 2 * count

    outputs = np.array([compose(h, array(layer.loop)[0]) @ loop for h in nodes])
    degrees = Counter((i, is_inverse(kind)) for _, kind, i in edges)
    for j, kind, i in edges:
        received, sent = degrees[i, is_inverse(kind)], degrees[j, not is_inverse(kind)]
        matrix = backward if is_inverse(kind) else forward
        message = compose(nodes[j], types[kind]) @ matrix
        outputs[i] += message / np.sqrt(received * max(sent, 1))
    return batch_norm(layer.norm, outputs / 3)


def wgcn(layer, nodes, relations, edges):
    count = len(relations) // 2
    adjacency = np.eye(len(nodes))
    for j, kind, i in edges:
        relation = count if kind == 2 * count else kind % count
        adjacency[i, j] += array(layer.strengths)[relation]
    return batch_norm(layer.norm, adjacency @ dense(layer.transform, nodes))


def kbgat(layer, nodes, relations, edges):
    types, attention = type_vectors(layer, relations), array(layer.attention)
    parts = layer.centre, layer.neighbour, layer.relation
    matrix = np.concatenate([array(part.kernel) for part in parts])
    outputs = dense(layer.centre, nodes)
    for i in {receiver for _, _, receiver in edges}:
        joined = [[*nodes[i], *nodes[j], *types[kind]] for j, kind in into(edges, i)]
        by_head = np.split(joined @ matrix, len(attention), axis=1)
        outputs[i] = np.concatenate(
            [softmax(leaky(c @ a)) @ c for c, a in zip(by_head, attention, strict=True)]
        )
    return outputs


def gated(layer, nodes, relations, edges):
    outputs = []
    for i, centre in enumerate(dense(layer.centre, nodes)):
        neighbours = np.zeros_like(centre)
        for kind, mean in means_by_type(nodes, edges, i).items():
            neighbours += array(layer.strengths)[kind] * dense(layer.neighbour, mean)
        if layer.gate is None:
            outputs.append(centre + neighbours)
        else:
            (gate,) = expit(dense(layer.gate, np.concatenate([centre, neighbours])))
            outputs.append(gate * centre + (1 - gate) * neighbours)
    return np.array(outputs)


def malaviya(layer, nodes, relations, edges):
    outputs = dense(layer.centre, nodes)
    for i in {receiver for _, _, receiver in edges}:
        messages = np.array(
            [
                array(layer.strengths)[kind] * dense(layer.neighbour, nodes[j])
                for j, kind in into(edges, i)
            ]
        )
        outputs[i] += softmax(messages @ outputs[i]) @ messages / len(messages)
    return outputs


def mlp(layer, nodes, relations, edges):
    return dense(layer.centre, nodes)


# The equation, its activation, and whether the last layer has that activation too.
ENCODERS = {
    "rgcn": (rgcn, lambda x: np.maximum(x, 0), False),
    "compgcn": (compgcn, np.tanh, True),
    "wgcn": (wgcn, np.tanh, True),
    "kbgat": (kbgat, lambda x: np.where(x > 0, x, np.expm1(x)), True),
    "gated": (gated, leaky, False),
    "malaviya": (malaviya, np.tanh, True),
    "mlp": (mlp, leaky, False),
}


def encode(settings, encoder, nodes, relations, edges):
    equation, activation, activates_output = ENCODERS[settings.encoder]
    inputs = nodes
    for depth, layer in enumerate(encoder.layers, start=1):
        nodes = equation(layer, nodes, relations, edges)
        if depth < settings.layers or activates_output:
            nodes = activation(nodes)
        if getattr(layer, "relation_map", None) is not None:
            relations = dense(layer.relation_map, relations)
    if settings.residual:
        same_width = inputs.shape == nodes.shape
        nodes = nodes + (inputs if same_width else dense(encoder.projection, inputs))
    return nodes, relations
