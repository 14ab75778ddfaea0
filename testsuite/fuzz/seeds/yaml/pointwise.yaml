inputs: {x: [3, 5], z: [5, 1]}
nodes:
  - {name: m, op: matmul, inputs: [x, z]}
  - {name: d, op: div, inputs: [x, m]}
  - {name: c, op: clamp, inputs: [d], min: -1, max: 2}
  - {name: g, op: gelu, inputs: [c], approximate: tanh}
  - {name: l, op: leaky_relu, inputs: [g], negative_slope: 0.1}
  - {name: y, op: softmax, inputs: [l], dim: -1}
outputs: [y]
