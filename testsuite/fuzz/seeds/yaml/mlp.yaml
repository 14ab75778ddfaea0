name: mlp
target: m3
inputs:
  x: [1, 24]
constants:
  w: &square {shape: [24, 24], random: 1}
  v: {<<: *square, random: 2}
  b: {shape: [24], fill: 0.5}
nodes:
  - {name: g, op: linear, inputs: [x, w, b]}
  - {name: a, op: silu, inputs: [g]}
  - {name: u, op: linear, inputs: [x, v]}
  - {name: h, op: mul, inputs: [a, u]}
  - {name: y, op: mul, inputs: [h, 0.5]}
outputs: [y]
