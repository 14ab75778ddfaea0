"""Composed operations against PyTorch. Each case is one expression, which is both Python and .ang.

It runs on the device from inputs, and again on constants, which the compiler computes.
"""

import re

import pytest

torch = pytest.importorskip("torch")
safetensors = pytest.importorskip("safetensors.torch")
F = torch.nn.functional


def conv2d(x, weight, padding, padding_mode):
    x = F.pad(x, [padding] * 4, "constant" if padding_mode == "zeros" else padding_mode)
    return F.conv2d(x, weight)


NAMES = {
    **vars(torch),
    **vars(F),
    "true": True,
    "false": False,
    "none": None,
    "vector_norm": torch.linalg.vector_norm,
    "expand": torch.Tensor.expand,
    "repeat": torch.Tensor.repeat,
    "slice": torch.ops.aten.slice,
    "to": lambda x, dtype: x.to(getattr(torch, dtype)),
    "conv2d": conv2d,
    "layer_norm": lambda x, weight=None, bias=None, normalized_shape=None: F.layer_norm(
        x, normalized_shape or (bias if weight is None else weight).shape, weight, bias
    ),
}


def randn(*shape, scale=1):
    return (torch.randn(*shape) * scale).half().float()


@pytest.fixture
def check(compiled, tmp_path, target):
    """Each result is within `share` of itself plus `floor` of the largest in its tensor."""

    def check_cases(cases, inputs, weights=None, share=0.004, floor=0.002):
        weights = weights or {}
        expected = [eval(case, NAMES | inputs | weights).float() for case in cases]
        stored = weights | {f"{name}_stored": x.clone() for name, x in inputs.items()}
        safetensors.save_file(stored, tmp_path / "weights.safetensors")
        if target == "m1":
            pattern = rf"\b({'|'.join(inputs)})\b"
            cases = cases + [re.sub(pattern, r"\1_stored", case) for case in cases]
            expected *= 2
        lines = ['weights "weights.safetensors"']
        lines += [f"input {name} : {list(x.shape)}" for name, x in inputs.items()]
        lines += [f"output y{i} = {case}" for i, case in enumerate(cases)]
        (tmp_path / "model.ang").write_text("\n".join(lines) + "\n")
        names = [f"y{i}" for i in range(len(cases))]
        results = compiled(tmp_path / "model.ang", names)(**inputs)

        wrong = []
        for case, got, wanted in zip(cases, results.values(), expected, strict=True):
            wanted = torch.atleast_1d(wanted)
            allowed = share * wanted.abs() + floor * wanted.abs().max()
            if got.shape != wanted.shape:
                wrong.append(f"{case}: {got.shape}, not {wanted.shape}")
            elif not ((got - wanted).abs() <= allowed).all():
                wrong.append(f"{case}: off by {(got - wanted).abs().max()}")
        assert not wrong, "\n".join(wrong)

    return check_cases


def every_finite_half():
    x = torch.arange(-32768, 32768).short().view(torch.half).float()
    return torch.where(x.isfinite(), x, 0).reshape(256, 256)


def test_activations(check):
    names = "selu celu hardsigmoid hardswish mish softsign erf sin cos neg square"
    cases = [f"{name}(x)" for name in names.split()]
    cases += ["celu(x, 0.5)", "celu(x / 8, -2)", "prelu(x, slopes)", "prelu(x, slope)"]
    cases += ["sin(x * 64)", "cos(x * 64)"]
    cases += [f"pow(x, {n})" for n in (0, 1, 2, 3)]
    cases += [f"pow(abs(x) + 0.5, {n})" for n in (-2, -1, -0.5, 0.5, 1.5)]
    cases += ["pow(x, whole)", "2 ** x", "pow(abs(x), sigmoid(x))", "pow(relu(x), 2.5)"]
    weights = {"slopes": randn(6), "slope": randn(1), "whole": torch.arange(40.0) % 4}
    x = torch.linspace(-9, 9, 480).half().float().reshape(2, 6, 40)
    check(cases, {"x": x}, weights, share=0.008)


def test_activations_over_the_whole_range(check):
    cases = [f"{name}(x)" for name in ("hardswish", "mish")]
    cases = [f"{case} / (abs(x / 8) + 1)" for case in cases] + ["softsign(x)", "erf(x)"]
    check(cases, {"x": every_finite_half()}, share=0.008)


def test_comparisons_and_rounding_are_exact(check):
    x = every_finite_half()
    neighbours = torch.where(torch.rand(256, 256) < 0.3, x, x.roll(1, 1))
    others = x.flatten()[torch.randperm(65536)].reshape(256, 256)
    cases = [f"{op}(x, {y})" for op in ("gt", "ge", "lt", "le", "eq", "ne") for y in "yz0"]
    cases += [f"logical_{op}(gt(x, 1), lt(z, 0))" for op in ("and", "or", "xor")]
    cases += ["lt(x, 1e-12)", "gt(x, -1e-12)", "gt(x, 1e-12)"]
    cases += ["logical_not(x)", "isnan(x)", 'to(x, "bool")', 'to(to(x, "int"), "float")']
    cases += ["where(gt(x, z), y, z)", "where(lt(x, 0), 3, x)", "masked_fill(x, gt(z, 0), -2)"]
    cases += ["where(isnan(x), 0, x)", "where(lt(abs(x), 1), x + x, x)"]  # the sum overflows
    cases += [f"{name}(x)" for name in ("sign", "floor", "ceil", "trunc", "neg")]
    check(cases, {"x": x, "y": neighbours, "z": others}, share=0, floor=0)


def test_computed_bools_mask_attention(check):
    attend = "scaled_dot_product_attention(x, x, x, {})"
    masks = ["gt(m, 0)", "logical_not(le(m, 0))", "unsqueeze(logical_or(gt(m, 1), lt(m, 0)), 0)"]
    masks += ['to(gt(m, 0), "float")', "where(gt(m, 0), 0, -3.4e38)"]
    masks += ['expand(to(lt(m, 0), "float") * -3.4e38, [24, 24])']
    check([attend.format(mask) for mask in masks], {"x": randn(2, 24, 8), "m": randn(1, 24)})


@pytest.mark.parametrize("scale", [0.01, 3000])
def test_reductions_and_norms(check, scale):
    cases = ["amin(x, [1, 3])", "logsumexp(x, [2], true)", "log_softmax(x, 1, dtype=none)"]
    cases += ["mean(x, 1, dtype=none)", "softmax(x, 1, dtype=none)"]
    cases += ["batch_norm(x, b, abs(w) + 1, momentum=0.1)"]
    cases += [f"vector_norm(x, {p}, [1])" for p in (1, 2, 3, "1e999")]
    cases += ["normalize(x)", "normalize(x, 1, -1)", "normalize(x * 0)", "normalize(x, eps=0.5)"]
    cases += [
        "instance_norm(x)",
        "instance_norm(x, bias=b, momentum=0.1)",
        "group_norm(x, 2, w, b)",
    ]
    cases += ["layer_norm(x, cube)", "layer_norm(x, none, cube)"]
    cases += ["layer_norm(x, normalized_shape=[4, 5])", "layer_norm(x, normalized_shape=[5])"]
    cases += ["prod(near_one, 1)", "prod(near_one)", "logsumexp(long, 1)", "normalize(long)"]
    inputs = {"x": randn(2, 6, 4, 5, scale=scale), "near_one": 1 + randn(3, 7) // 0.25 / 32}
    inputs["long"] = randn(1, 70000, scale=scale)
    check(cases, inputs, {"w": randn(6), "b": randn(6), "cube": randn(6, 4, 5)})


def test_resizing(check):
    sizes = ["scale_factor=2", "size=[13, 4]", "scale_factor=[1.7, 0.6]", "size=1"]
    modes = ['"nearest"', '"nearest-exact"', '"area"', '"bilinear"', '"bicubic"']
    modes += ['"bilinear", align_corners=true', '"bilinear", antialias=true']
    cases = [f"interpolate(x, {size}, mode={mode})" for size in sizes for mode in modes]
    cases += ['interpolate(x, scale_factor=1.7, mode="bilinear", recompute_scale_factor=true)']
    cases += ['interpolate(line, scale_factor=3, mode="linear")', "interpolate(line, 777)"]
    cases += ["adaptive_avg_pool2d(x, [3, 4])", "adaptive_avg_pool1d(line, 7)"]
    cases += ["pixel_shuffle(x, 2)", "pixel_unshuffle(slice(x, 2, 0, 6), 3)"]
    check(cases, {"x": randn(2, 8, 7, 9), "line": randn(1, 2, 1000)})


def test_windows(check):
    cases = ["avg_pool2d(x, 2, ceil_mode=true)", "avg_pool2d(x, 3, 1, 1, count_include_pad=false)"]
    cases += ["avg_pool2d(x, 3, 3, 1, true)", "avg_pool2d(x, [2, 3], 2, 1, true, false)"]
    cases += ["avg_pool2d(x, 2, divisor_override=3)", "max_pool2d(x, 2, ceil_mode=true)"]
    cases += ["max_pool2d(x, 2, 2, 1, 1, true)", "max_pool2d(x, [2, 3], 1, 1, 2)"]
    cases += ["max_pool2d(x, 6, 2, ceil_mode=true, return_indices=false)"]
    cases += ["max_pool1d(line, 3, 2, 1, 2)", "avg_pool1d(line, 4, 3, 2, true, false)"]
    options = ["1", "2", "2, 1, 1", "[3, 2], [2, 0], [0, 1]", "4, 3", "2, 1, 0, 2, [2, 3]"]
    cases += [f"conv_transpose2d(x, w, none, {option})" for option in options]
    cases += ["conv_transpose2d(x, w, b, 2)", "conv_transpose2d(x, w, stride=2, groups=4)"]
    cases += ["conv_transpose1d(line, taps, b, 8, 4)"]
    modes = ("zeros", "reflect", "circular")
    cases += [f'conv2d(x, kernel, padding=2, padding_mode="{mode}")' for mode in modes]
    weights = {"w": randn(4, 3, 3, 4), "b": randn(3), "taps": randn(4, 3, 16)}
    weights["kernel"] = randn(2, 4, 3, 3)
    check(cases, {"x": randn(2, 4, 5, 7), "line": randn(4, 21)}, weights)


def test_rearrangements_are_exact(check):
    pads = ["[2, 2, 1, 1]", "[-1, 3, 4, -2]"]
    modes = ['"reflect"', '"replicate"', '"constant", 1.5']
    cases = [f"pad(x, {pad}, {mode})" for pad in pads for mode in modes]
    cases += ['pad(x, [2, 1, -1, 2], "circular")', "pad(one, [-1, 3])"]
    cases += ["transpose(x, 1, -1)", "flatten(x, 1)", "squeeze(unsqueeze(x, 2))"]
    cases += [
        "expand(slice(x, 1, 0, 1), [-1, 3, -1, -1])",
        "tile(x, [2, 7])",
        "repeat(one, [3, 2])",
    ]
    cases += ["split(x, 4, 3)[1]", "split(x, [1, 2, 3], 1)[2]", "chunk(x, 4, 1)[-1]"]
    cases += ["flip(x, [0, 2])", "roll(x, [2, -1], [2, 3])", "index_select(x, 1, few)"]
    deep = "reshape(x, [2, 3, 2, 5, 2, 3])"
    cases += [f"flatten(permute({deep}, {p}))" for p in ([5, 4, 3, 2, 1, 0], [0, 3, 1, 5, 2, 4])]
    cases += [f"flatten(cat([slice({deep}, 3, 1, 4), abs({deep})], 3), 2)"]
    cases += [f"flatten(pad({deep}, [1, 0, 0, 1, 1, 1]), 2)", f"amax({deep}, [0, 2, 4])"]
    weights = {"few": torch.tensor([4, 0, 0, 5])}
    check(cases, {"x": randn(2, 6, 5, 6), "one": randn(1)}, weights, share=0, floor=0)


def test_gathers_and_high_ranks(check):
    cases = ["index_select(x, 1, many)", "gather(x, 2, each)", "flip(line, [1])"]
    cases += ['pad(line, [40, 30], "reflect")']
    deep = "reshape(x, [2, 3, 2, 5, 2, 3])"
    high = [f"{deep} * sparse", f"softmax({deep}, 2)", f"linear({deep}, w)", f"{deep} @ w"]
    high += [f"{deep} @ transpose({deep}, -1, -2)", f"mean({deep}, [1, 4], true)"]
    high += [f"where(gt(sparse, 0), {deep}, 1)", f"group_norm({deep}, 1)", f"{deep} @ row"]
    cases += [f"flatten({case}, 1)" for case in high]
    weights = {"many": torch.randint(6, (70,)), "each": torch.randint(5, (2, 4, 3, 6))}
    weights |= {"sparse": randn(2, 1, 2, 1, 2, 1), "w": randn(3, 3), "row": randn(3)}
    check(cases, {"x": randn(2, 6, 5, 6), "line": randn(2, 100)}, weights)


def test_spelled_out_forms_do_not_overflow(check):
    centred = "(x - mean(x, -1, true))"
    cases = [f"{centred} / sqrt(mean(pow({centred}, 2), -1, true) + 1e-5)"]
    cases += ["x * rsqrt(mean(pow(x, 2), 1, true) + 1e-6)", "x / sqrt(sum(x * x, -1, true))"]
    cases += ["0.5 * x * (1 + tanh(0.7978845608 * (x + 0.044715 * pow(x, 3))))"]
    cases += ["x * (erf(x / 1.4142135) + 1) * 0.5", "x * relu6(x + 3) / 6", "x / (1 + exp(-x))"]
    cases += ["softmax(q @ transpose(q, 1, 2) / 8 + (1 - keep) * -3.4028234e38, -1) @ q"]
    inputs = {"x": randn(2, 8, 64, scale=15000).clamp(-60000, 60000).half().float()}
    inputs |= {"q": randn(2, 8, 64, scale=30), "keep": torch.arange(8.0) % 2}
    check(cases, inputs)
