inputs: {q: [1, 2, 3, 8], k: [1, 1, 3, 8]}
nodes:
  - {name: n, op: rms_norm, inputs: [q], eps: 1e-6}
  - {name: y, op: scaled_dot_product_attention, inputs: [n, k, k], is_causal: true, scale: 0.3}
outputs: [y]
