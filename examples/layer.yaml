# One layer and its activation: docs/internals/example.md follows it through the compiler.
inputs: {x: [8, 64]}
constants:
  w: {shape: [32, 64], random: 1}
nodes:
  - {name: dense, op: linear, inputs: [x, w]}
  - {name: y, op: relu, inputs: [dense]}
outputs: [y]
