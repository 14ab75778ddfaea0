inputs: {x: [2, 5, 6]}
nodes:
  - {name: p, op: permute, inputs: [x], dims: [0, 2, 1]}
  - {name: r, op: reshape, inputs: [p], shape: [-1, 10]}
  - {name: s, op: slice, inputs: [r], dim: 1, start: 1, end: 8}
  - {name: z, op: pad, inputs: [s], pad: [1, 2]}
  - {name: c, op: cat, inputs: [z, r], dim: 0}
  - {name: y, op: mean, inputs: [c], dim: [0], keepdim: true}
outputs: [y, s]
