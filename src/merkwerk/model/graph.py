"""The BERT and XLM-R encoder as an ONNX graph, from word vectors to one pooled vector."""

import json
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import ModelProto, NodeProto, TensorProto, helper, numpy_helper

Floats = NDArray[np.float32]

_TYPES = {"F32": "<f4", "F16": "<f2", "BF16": "<u2"}
# The domain of onnxruntime's fused operators. Using them leaves nothing to optimise on loading.
_FUSED = "com.microsoft"
_BLOCK = 128


class Weights:
    """A safetensors file. That format's own numpy reader does not know bfloat16."""

    def __init__(self, file: Path) -> None:
        content = np.memmap(file, np.uint8, "r")
        start = 8 + int.from_bytes(content[:8].tobytes(), "little")
        if start > len(content):
            raise ValueError(f"{file.name} is damaged")
        header = json.loads(content[8:start].tobytes())
        self._data = content[start:]
        self._tensors = {
            name.removeprefix("bert.").removeprefix("roberta."): tensor
            for name, tensor in header.items()
        }

    def get(self, name: str, rows: slice = slice(None)) -> Floats:
        tensor = self._tensors[name]
        start, end = tensor["data_offsets"]
        if end > len(self._data):
            raise ValueError("the weights are cut short")
        values = self._data[start:end].view(_TYPES[tensor["dtype"]]).reshape(tensor["shape"])[rows]
        if tensor["dtype"] == "BF16":  # the upper half of a float32
            values = (values.astype(np.uint32) << 16).view(np.float32)
        return np.array(values, np.float32)


def quantize(matrix: Floats) -> tuple[NDArray[np.int8], Floats]:
    """The matrix in int8, and the scale of each row."""
    scales = np.maximum(np.abs(matrix).max(axis=1), np.float32(1e-12)) / np.float32(127)
    return np.rint(matrix / scales[:, None]).astype(np.int8), scales


def build(config: dict[str, Any], weights: Weights, positions: Floats, pooling: str) -> ModelProto:
    graph = _Builder(config, weights)
    length = graph.node("Shape", "words", start=1, end=2)
    offsets = graph.node("Slice", graph.constant(positions), graph.index(0), length)
    state = graph.add_and_norm("words", offsets, "embeddings.LayerNorm")
    layers = config["num_hidden_layers"]
    for layer in range(layers):
        first_only = pooling == "cls" and layer == layers - 1
        state = graph.layer(state, f"encoder.layer.{layer}", first_only=first_only)
    pooled = graph.node("ReduceMax" if pooling == "max" else "ReduceMean", state, axes=[1])

    width = config["hidden_size"]
    words = helper.make_tensor_value_info("words", TensorProto.FLOAT, [1, "tokens", width])
    vector = helper.make_tensor_value_info(pooled, TensorProto.FLOAT, [1, 1, width])
    encoder = helper.make_graph(graph.nodes, "encoder", [words], [vector], graph.constants)
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid(_FUSED, 1)]
    return helper.make_model(encoder, opset_imports=opsets, ir_version=8)


class _Builder:
    def __init__(self, config: dict[str, Any], weights: Weights) -> None:
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []
        self._config = config
        self._weights = weights

    def node(self, operator: str, *inputs: str, **attributes: Any) -> str:
        output = f"n{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, inputs, [output], **attributes))
        return output

    def constant(self, values: NDArray[Any]) -> str:
        name = f"c{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(values, name))
        return name

    def index(self, value: int) -> str:
        return self.constant(np.array([value], np.int64))

    def layer(self, state: str, name: str, *, first_only: bool) -> str:
        key = self._linear(state, f"{name}.attention.self.key")
        value = self._linear(state, f"{name}.attention.self.value")
        if first_only:  # the other tokens' results would be thrown away
            state = self.node("Slice", state, self.index(0), self.index(1), self.index(1))
        query = self._linear(state, f"{name}.attention.self.query")
        heads = self._config["num_attention_heads"]
        mixed = self.node("MultiHeadAttention", query, key, value, num_heads=heads, domain=_FUSED)
        mixed = self._linear(mixed, f"{name}.attention.output.dense")
        state = self.add_and_norm(mixed, state, f"{name}.attention.output.LayerNorm")
        wide = self.node("Gelu", self._linear(state, f"{name}.intermediate.dense"), domain=_FUSED)
        narrow = self._linear(wide, f"{name}.output.dense")
        return self.add_and_norm(narrow, state, f"{name}.output.LayerNorm")

    def add_and_norm(self, left: str, right: str, name: str) -> str:
        total = self.node("Add", left, right)
        weight = self.constant(self._weights.get(f"{name}.weight"))
        bias = self.constant(self._weights.get(f"{name}.bias"))
        epsilon = float(self._config.get("layer_norm_eps", 1e-12))
        return self.node("LayerNormalization", total, weight, bias, epsilon=epsilon)

    def _linear(self, state: str, name: str) -> str:
        # Weights and activations get a scale per block. With one scale for all activations,
        # their outliers pull the cosine to the original model below 0.99.
        matrix = self._weights.get(f"{name}.weight")
        outputs, inputs = matrix.shape
        padded = np.pad(matrix, ((0, 0), (0, -inputs % _BLOCK)))
        values, scales = quantize(padded.reshape(-1, _BLOCK))
        unsigned = (values.astype(np.int16) + 128).astype(np.uint8)
        product = self.node(
            "MatMulNBits",
            state,
            self.constant(unsigned.reshape(outputs, -1, _BLOCK)),
            self.constant(scales.reshape(outputs, -1)),
            K=inputs,
            N=outputs,
            bits=8,
            block_size=_BLOCK,
            accuracy_level=4,  # multiply in int8
            domain=_FUSED,
        )
        return self.node("Add", product, self.constant(self._weights.get(f"{name}.bias")))
