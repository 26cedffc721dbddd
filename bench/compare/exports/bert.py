"""Exports a model of BERT-base's shape with Paddle: python -m compare.exports.bert PREFIX."""

import sys
from typing import Any

import paddle
from paddle import nn

HIDDEN = 768


class Bert(nn.Layer):
    """Embeddings, twelve encoder layers and the pooler, with random weights."""

    def __init__(self) -> None:
        super().__init__()
        self.words = nn.Embedding(30522, HIDDEN)
        self.positions = nn.Embedding(512, HIDDEN)
        self.types = nn.Embedding(2, HIDDEN)
        self.norm = nn.LayerNorm(HIDDEN)
        layer = nn.TransformerEncoderLayer(HIDDEN, 12, 4 * HIDDEN, activation="gelu")
        self.encoder = nn.TransformerEncoder(layer, 12)
        self.pooler = nn.Linear(HIDDEN, HIDDEN)

    def forward(self, ids: Any) -> Any:
        positions = paddle.cumsum(paddle.ones_like(ids), axis=1) - 1
        x = self.words(ids) + self.positions(positions) + self.types(paddle.zeros_like(ids))
        return paddle.tanh(self.pooler(self.encoder(self.norm(x))[:, 0]))


def main() -> None:
    paddle.seed(1)
    model = Bert()
    model.eval()
    paddle.jit.save(model, sys.argv[1], [paddle.static.InputSpec([1, 16], "int64", "ids")])


if __name__ == "__main__":
    main()
