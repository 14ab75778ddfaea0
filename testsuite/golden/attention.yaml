# Products of two tensors, whose left operand goes through scratch, around a softmax.
inputs:
  q: [32, 24]
  k: [40, 24]
  v: [40, 24]
nodes:
  - {name: y, op: scaled_dot_product_attention, inputs: [q, k, v]}
outputs: [y]
