"""A stand-in for coremltools' MLModel on machines without Core ML.

coremltools loads the package and rebuilds its program, inferring and checking every type. The
operations then run one by one in PyTorch, as coremltools documents them. Each result is rounded
to fp16, so a step that overflows or underflows shows. None of this is a run of Core ML.
"""

import numpy as np
import torch
from coremltools.converters.mil.frontend.milproto.load import load
from coremltools.converters.mil.mil import types
from coremltools.models import MLModel

F = torch.nn.functional
MIB, NOTCH_WIDTH, CORES = 1 << 20, 16 << 10, 16


def padded(x, pad_type, pad, value):
    top, bottom, left, right = pad.tolist()
    assert pad_type == "custom" or (pad_type == "valid" and not pad.any())
    return F.pad(x, (left, right, top, bottom), value=value)


def conv(x, weight, strides, pad_type, pad, dilations, groups, bias=None):
    x = padded(x, pad_type, pad, 0)
    return F.conv2d(x, weight, bias, strides.tolist(), 0, dilations.tolist(), int(groups))


def max_pool(x, kernel_sizes, strides, pad_type, pad, ceil_mode):
    x = padded(x, pad_type, pad, -torch.inf)
    return F.max_pool2d(x, kernel_sizes.tolist(), strides.tolist(), ceil_mode=bool(ceil_mode))


def avg_pool(x, kernel_sizes, strides, pad_type, pad, ceil_mode, exclude_padding_from_average):
    assert not exclude_padding_from_average
    x = padded(x, pad_type, pad, 0)
    return F.avg_pool2d(x, kernel_sizes.tolist(), strides.tolist(), ceil_mode=bool(ceil_mode))


def ranges(x, begin, end, stride, **masks):
    assert not any(mask.any() for mask in masks.values())
    assert (begin >= 0).all() and (end <= torch.tensor(x.shape)).all()
    return tuple(map(slice, begin.tolist(), end.tolist(), stride.tolist()))


def slice_update(x, update, **bounds):
    result, where = x.clone(), ranges(x, **bounds)
    assert result[where].shape == update.shape
    result[where] = update
    return result


def concat(values, axis, interleave):
    assert not interleave
    return torch.cat(values, int(axis))


def pad(x, pad, mode, constant_val):
    return F.pad(x, pad.view(-1, 2).flip(0).flatten().tolist(), mode, float(constant_val))


def gather(x, indices, axis, batch_dims, validate_indices):
    assert validate_indices and not batch_dims and indices.dtype == torch.int32
    return x.index_select(int(axis), indices)


def gelu(x, mode):
    return F.gelu(x, approximate={"EXACT": "none", "TANH_APPROXIMATION": "tanh"}[mode])


def matmul(x, y, transpose_x, transpose_y):
    return (x.mT if transpose_x else x) @ (y.mT if transpose_y else y)


def expanded(op, constants):
    """A compressed weight, by coremltools' own definition of its operation."""
    if op.op_type == "constexpr_lut_to_dense":
        return op.decompress(op.indices.val, op.lut.val, None)
    assert op.op_type == "constexpr_blockwise_shift_scale" and op.offset is None
    data = op.data.val if op.data.val is not None else constants[op.data.name].numpy()
    return op.decompress(data, op.scale.val, None)


def reduction(function):
    return lambda x, axes, keep_dims: function(x, axes.tolist(), bool(keep_dims))


def of_x(function):
    return lambda x: function(x)


def of_x_and_y(function):
    return lambda x, y: function(x, y)


UNARY = ("abs", "erf", "exp", "exp2", "relu", "sigmoid", "sign", "sqrt", "tanh")
OPERATIONS = {
    **{f.__name__: f for f in (conv, max_pool, avg_pool, slice_update, concat, pad, gelu, matmul)},
    **{name: of_x(getattr(torch, name)) for name in (*UNARY, "cos", "floor", "sin")},
    **{name: of_x(getattr(F, name)) for name in ("relu6", "silu", "softplus")},
    **{n: of_x_and_y(getattr(torch, n)) for n in ("add", "sub", "mul", "maximum", "minimum")},
    "gather": gather,
    "cast": lambda x, dtype: x.to({"fp16": torch.half}[dtype]),
    "real_div": of_x_and_y(torch.div),
    "reduce_max": reduction(torch.amax),
    "reduce_mean": reduction(torch.mean),
    "reduce_sum": reduction(torch.sum),
    "inverse": lambda x, epsilon: 1 / (x + epsilon),
    "log": lambda x, epsilon: torch.log(x + epsilon),
    "rsqrt": lambda x, epsilon: torch.rsqrt(x + epsilon),
    "elu": lambda x, alpha: F.elu(x, float(alpha)),
    "leaky_relu": lambda x, alpha: F.leaky_relu(x, float(alpha)),
    "softmax": lambda x, axis: torch.softmax(x, int(axis)),
    "reshape": lambda x, shape: x.reshape(shape.tolist()),
    "transpose": lambda x, perm: x.permute(perm.tolist()),
    "slice_by_index": lambda x, **bounds: x[ranges(x, **bounds)],
}


def rounded(tensor):
    return tensor.half().float() if tensor.is_floating_point() else tensor


def as_tensor(value):
    return value if isinstance(value, str) else rounded(torch.from_numpy(np.array(value)))


def assert_declared_types_hold(block, function):
    """coremltools infers each result's type and ignores the file's; Core ML compares them."""
    inferred = {out.name: out for op in function.operations for out in op.outputs}
    elements = {1: types.bool, 2: types.str, 10: types.fp16, 23: types.int32}
    for operation in block.operations:
        for output in operation.outputs:
            declared, variable = output.type.tensorType, inferred[output.name]
            assert variable.dtype == elements[declared.dataType], output.name
            shape = tuple(dimension.constant.size for dimension in declared.dimensions)
            assert variable.shape == shape, output.name


def core_stream_bytes(op):
    if op.op_type == "conv" and op.weight.op and op.weight.op.op_type.startswith("constexpr_"):
        outputs, *row = op.weight.shape
        row_bytes = int(np.prod(row)) // (1 if op.weight.op.data.val is not None else 2)
        return -(-outputs // CORES) * (row_bytes + 2 + 2 * (op.bias is not None))
    if op.op_type == "conv" and op.weight.val is not None:
        size, outputs = op.weight.val.size, op.weight.shape[0]
        return -(-outputs // CORES) * (size // outputs + (op.bias is not None)) * 2
    if op.op_type == "matmul":  # what is left of these has a stack of matrices, or no weights
        return sum(x.val.nbytes // CORES for x in (op.x, op.y) if x.val is not None)
    return 0


class SimulatedModel(MLModel):
    def __init__(self, path, **options):
        super().__init__(str(path), skip_model_load=True, **options)
        spec = self.get_spec()
        program = load(spec, spec.specificationVersion, self.weights_dir)
        program.validate(check_essential_scope=False)
        name, whole = self.function_name or "main", spec.description
        self.function = program.functions[name]
        stored = spec.mlProgram.functions[name]
        assert_declared_types_hold(stored.block_specializations[stored.opset], self.function)
        self.constants = {
            op.outputs[0].name: as_tensor(op.outputs[0].val)
            for op in self.function.operations
            if op.op_type == "const"
        }
        for op in self.function.operations:
            if op.op_type.startswith("constexpr_"):
                self.constants[op.outputs[0].name] = as_tensor(expanded(op, self.constants))
        self.description = next((f for f in whole.functions if f.name == name), whole)
        if whole.functions:  # what Core ML's validator asks, and that the functions share a state
            assert not (whole.input or whole.output or whole.state)
            assert all(f.output and f.state == self.description.state for f in whole.functions)

    def make_state(self):
        states = self.description.state
        return {s.name: torch.zeros(*s.type.stateType.arrayType.shape) for s in states}

    def predict(self, data, state=None):
        shapes = {i.name: tuple(i.type.multiArrayType.shape) for i in self.description.input}
        assert {name: array.shape for name, array in data.items()} == shapes
        values = self.constants | {name: as_tensor(array) for name, array in data.items()}

        def value_of(operand):
            is_tuple = isinstance(operand, list | tuple)
            return [values[item.name] for item in operand] if is_tuple else values[operand.name]

        for op in self.function.operations:
            if op.op_type.startswith("const"):
                continue
            if op.op_type == "read_state":
                result = state[op.input.name]
            elif op.op_type == "coreml_update_state":
                result = state[op.state.name] = values[op.value.name]
            else:
                operands = {key: value_of(operand) for key, operand in op.inputs.items()}
                result = rounded(OPERATIONS[op.op_type](**operands))
            assert result.shape == op.outputs[0].shape, op.name
            values[op.outputs[0].name] = result
        return {output.name: values[output.name].numpy() for output in self.description.output}

    def weights_in_notch(self):
        """The layers whose busiest core would read within 16 KiB of a multiple of 1 MiB."""
        names = []
        for op in self.function.operations:
            stream = core_stream_bytes(op)
            if abs(stream - max(round(stream / MIB), 1) * MIB) < NOTCH_WIDTH:
                names.append(op.name)
        return names
