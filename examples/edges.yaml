# The strength of the edges in a grey image, by Sobel's two filters.
name: edges
inputs:
  image: [1, 1, 64, 64]
constants:
  sobel:
    shape: [2, 1, 3, 3]
    values: [-1,  0,  1,   -2, 0, 2,   -1, 0, 1,
             -1, -2, -1,    0, 0, 0,    1, 2, 1]
nodes:
  - {name: slopes,   op: conv2d, inputs: [image, sobel], padding: 1}
  - {name: sizes,    op: abs,    inputs: [slopes]}
  - {name: strength, op: sum,    inputs: [sizes], dim: 1, keepdim: true}
outputs: [strength]
