inputs: {x: [1, 3, 9, 7]}
constants:
  k: {shape: [6, 3, 3, 2], random: 1}
  d: {shape: [6, 1, 3, 3], random: 2}
  m: {shape: [6], values: [1, 2, 3, 4, 5, 6]}
nodes:
  - {name: c, op: conv2d, inputs: [x, k], stride: 2, padding: [1, 0], dilation: 1}
  - {name: n, op: batch_norm, inputs: [c, m, m], eps: 1e-5}
  - {name: r, op: relu, inputs: [n]}
  - {name: e, op: conv2d, inputs: [r, d], padding: 1, groups: 6}
  - {name: p, op: max_pool2d, inputs: [e], kernel_size: 2, stride: 1, padding: 1}
  - {name: y, op: avg_pool2d, inputs: [p], kernel_size: 2}
outputs: [y]
