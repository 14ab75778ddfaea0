# The feed-forward block of Llama 3.2 1B, with seeded random weights so that it needs no download.
# Each projection gives every core exactly 2 MiB to stream, which is in the DMA notch.
#
#     anecc examples/mlp.yaml --target m3 -o mlp.hwx
#     anerun mlp.hwx --input examples/mlp-input.npy --output y.npy
name: mlp
inputs:
  x: [1, 2048]
constants:
  gate_weight: {shape: [8192, 2048], random: 1}
  up_weight: {shape: [8192, 2048], random: 2}
  down_weight: {shape: [2048, 8192], random: 3}
nodes:
  - {name: gate_proj, op: linear, inputs: [x, gate_weight]}
  - {name: gate, op: silu, inputs: [gate_proj]}
  - {name: up_proj, op: linear, inputs: [x, up_weight]}
  - {name: hidden, op: mul, inputs: [gate, up_proj]}
  - {name: down_proj, op: linear, inputs: [hidden, down_weight]}
outputs: [down_proj]
