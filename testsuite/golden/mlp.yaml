# A layer in the DMA notch, a fused bias and table, and a staged input.
inputs:
  x: [1, 2048]
constants:
  up: {shape: [4096, 2048], random: 1}
  bias: {shape: [4096], random: 2}
  down: {shape: [40, 4096], random: 3}
nodes:
  - {name: wide, op: linear, inputs: [x, up, bias]}
  - {name: act, op: tanh, inputs: [wide]}
  - {name: y, op: linear, inputs: [act, down]}
outputs: [y]
