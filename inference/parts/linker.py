"""A graph network over fragments that corrects their affinities, given their 3D shapes and their neighbours."""

import torch
from torch import Tensor, nn

from scanmend.inference.networks.layers import build_mlp, sum_by_group
from scanmend.inference.parts.grouping import PAIR_FEATURE_COUNT
from scanmend.inference.parts.link_features import LINK_FEATURE_COUNT, NODE_FEATURE_COUNT

_NODE_WIDTH = 48
_EDGE_WIDTH = 80
_LOGIT_SCALE = 4


class Linker(nn.Module):
    """One round of message passing between K fragments over P pairs. With its initial weights it changes nothing."""

    def __init__(self, embedding_width: int) -> None:
        super().__init__()
        self.encode_node = build_mlp(embedding_width + NODE_FEATURE_COUNT, _EDGE_WIDTH, _NODE_WIDTH)
        pair_width = PAIR_FEATURE_COUNT + LINK_FEATURE_COUNT + 1
        self.encode_edge = build_mlp(2 * _NODE_WIDTH + pair_width, 2 * _EDGE_WIDTH, _EDGE_WIDTH)
        self.messages = nn.Linear(_EDGE_WIDTH, 2 * _NODE_WIDTH)
        self.update_node = build_mlp(3 * _NODE_WIDTH, _EDGE_WIDTH, _NODE_WIDTH)
        self.update_edge = build_mlp(2 * _NODE_WIDTH + _EDGE_WIDTH, _EDGE_WIDTH, _EDGE_WIDTH)
        self.first_logit = nn.Linear(_EDGE_WIDTH, 1)
        self.second_logit = nn.Linear(_EDGE_WIDTH, 1)
        self.embedding_offset = nn.Linear(_NODE_WIDTH, embedding_width)
        for layer in (self.first_logit, self.second_logit, self.embedding_offset):
            nn.init.zeros_(layer.weight)
            nn.init.zeros_(layer.bias)

    def forward(
        self,
        embeddings: Tensor,
        node_features: Tensor,
        larger_indices: Tensor,
        smaller_indices: Tensor,
        pair_features: Tensor,
        logits: Tensor,
    ) -> tuple[Tensor, Tensor]:
        """Return corrected versions of the K x C `embeddings` and of the P affinity `logits`."""

        def gather_ends(nodes: Tensor) -> list[Tensor]:
            return [nodes.index_select(0, larger_indices), nodes.index_select(0, smaller_indices)]

        nodes = self.encode_node(torch.cat([embeddings, node_features], 1))
        edges = self.encode_edge(torch.cat([*gather_ends(nodes), pair_features, logits[:, None] / _LOGIT_SCALE], 1))
        first_logits = logits[:, None] + _LOGIT_SCALE * self.first_logit(edges)

        # Likely links weigh most, so that the candidates for one end of a fragment compete.
        weights = first_logits.sigmoid().repeat(2, 1)
        messages = self.messages(edges)
        messages = torch.cat([messages[:, :_NODE_WIDTH], messages[:, _NODE_WIDTH:]])
        sums = sum_by_group(
            torch.cat([messages * weights, weights], 1), torch.cat([larger_indices, smaller_indices]), nodes.shape[0]
        )
        area_weights = (2 * node_features[:, :1]).softmax(0)
        scene = (nodes.relu() * area_weights).sum(0, keepdim=True).expand_as(nodes)
        nodes = nodes + self.update_node(torch.cat([nodes, sums[:, :-1] / (sums[:, -1:] + 0.5), scene], 1))
        edges = edges + self.update_edge(torch.cat([*gather_ends(nodes), edges], 1))
        second_logits = first_logits + _LOGIT_SCALE * self.second_logit(edges)
        return embeddings + self.embedding_offset(nodes), second_logits[:, 0]
