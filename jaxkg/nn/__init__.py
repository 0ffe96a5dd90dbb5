"""Flax scorers and graph layers, and losses. All of them take plain values."""

from jaxkg.nn.layers.base import Layer
from jaxkg.nn.layers.edges import centres, per_edge
from jaxkg.nn.layers.encoder import LAYERS, GraphEncoder, build_encoder
from jaxkg.nn.layers.messages import sum_messages, sum_neighbours
from jaxkg.nn.losses.links import (
    adversarial_loss,
    binary_loss,
    margin_loss,
    softmax_loss,
)
from jaxkg.nn.losses.symcl import symcl_loss
from jaxkg.nn.scorers import SCORERS, Scorer
from jaxkg.nn.scorers.distance import DistanceScorer
from jaxkg.nn.tables import EntityTable

__all__ = [
    "LAYERS",
    "SCORERS",
    "DistanceScorer",
    "EntityTable",
    "GraphEncoder",
    "Layer",
    "Scorer",
    "adversarial_loss",
    "binary_loss",
    "build_encoder",
    "centres",
    "margin_loss",
    "per_edge",
    "softmax_loss",
    "sum_messages",
    "sum_neighbours",
    "symcl_loss",
]
