inputs: {a: [1, 4, 2, 3], b: [1, 4, 1, 1]}
nodes: [{name: y, op: add, inputs: [a, b]}]
outputs: [y]
