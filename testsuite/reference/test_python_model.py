"""pyanecc.compile, pyanecc.Model and pyanecc compare."""

import os
import signal
import threading
import time

import pytest

np = pytest.importorskip("numpy")


@pytest.fixture
def product(pyanecc, tmp_path):
    """A compiled y = x * 3 + z."""
    source = tmp_path / "model.ang"
    source.write_text("param n = 1\ninput x: [2, n]\ninput z: [n]\noutput y = x * 3 + z\n")
    report = pyanecc.compile(source, tmp_path / "model.hwx", target="m3", define={"n": 5})
    assert report["target"] == "m3"
    return tmp_path / "model.hwx"


def test_runs_arrays_of_any_type_and_order(pyanecc, product):
    x = np.arange(10).reshape(5, 2).T
    with pytest.warns(pyanecc.EmulatorWarning), pyanecc.Model(product) as model:
        assert [(t.name, t.shape) for t in model.inputs] == [("x", (2, 5)), ("z", (5,))]
        for dtype in (np.int8, np.uint64, ">f8", np.float16):
            y = model.run({"x": x.astype(dtype), "z": [[True, False, True, False, True]]})["y"]
            assert y.tolist() == (x * 3 + [1, 0, 1, 0, 1]).tolist()
        with pytest.warns(pyanecc.AneccWarning, match="65504"):
            model.run({"x": 0 * x, "z": [1e6] * 5})


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({"x": np.zeros((2, 5))}, r"inputs are \['x', 'z'\]"),
        ({"x": np.zeros((5, 2)), "z": np.zeros(5)}, r"shape \(2, 5\), not \(5, 2\)"),
        ({"x": np.zeros((2, 5)), "z": ["a"] * 5}, "takes numbers"),
    ],
)
def test_refuses_wrong_inputs(pyanecc, product, inputs, message):
    with (
        pyanecc.Model(product, "emulator") as model,
        pytest.raises(pyanecc.RunError, match=message),
    ):
        model.run(inputs)


def test_errors_carry_the_libraries_messages(pyanecc, tmp_path):
    (tmp_path / "bad.ang").write_text("input x: [4]\noutput y = rilu(x)\n")
    with pytest.raises(pyanecc.CompileError, match=r"bad\.ang:2:.*rilu"):
        pyanecc.compile(tmp_path / "bad.ang", tmp_path / "bad.hwx")
    with pytest.raises(pyanecc.CompileError, match="target"):
        pyanecc.compile(tmp_path / "bad.ang", tmp_path / "bad.hwx", targt="m1")
    with pytest.raises(pyanecc.RunError, match=r"bad\.ang"):
        pyanecc.Model(tmp_path / "bad.ang")
    assert os.listdir(tmp_path) == ["bad.ang"]


def test_closing_under_other_threads_is_an_error_for_them(pyanecc, product):
    model, errors = pyanecc.Model(product, "emulator"), []

    def use():
        try:
            while True:
                model.run({"x": np.ones((2, 5)), "z": np.ones(5)})
        except pyanecc.RunError as error:
            errors.append(str(error))

    threads = [threading.Thread(target=use) for _ in range(3)]
    for thread in threads:
        thread.start()
    model.close()
    model.close()
    for thread in threads:
        thread.join()
    assert errors == [f"{product} is closed"] * 3
    for call in (model.reset, model.read, lambda: model.step(0), lambda: model.position):
        with pytest.raises(pyanecc.RunError, match="closed"):
            call()


def test_ctrl_c_cancels_a_compile(pyanecc, tmp_path):
    source = tmp_path / "large.ang"
    source.write_text(
        "input x: [1, 8192]\nfor i in 0..16 { x = linear(x, random([8192, 8192], i)) }\n"
        "output y = x"
    )

    def interrupt_once_it_writes():
        while len(os.listdir(tmp_path)) == 1:
            time.sleep(0.001)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Thread(target=interrupt_once_it_writes, daemon=True).start()
    with pytest.raises(KeyboardInterrupt):
        pyanecc.compile(source, tmp_path / "large.hwx")
    signal.signal(signal.SIGINT, handler)
    assert os.listdir(tmp_path) == ["large.ang"]


def test_compiles_a_module_for_inference(pyanecc, tmp_path):
    torch = pytest.importorskip("torch")
    pytest.importorskip("onnxscript")

    class Net(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.conv, self.norm = torch.nn.Conv2d(3, 8, 3), torch.nn.BatchNorm2d(8)

        def forward(self, image, shift):
            features = self.norm(self.conv(image))
            return {"features": features, "score": features.mean((2, 3)) + shift}

    torch.manual_seed(0)
    net, inputs = Net(), {"image": torch.randn(1, 3, 9, 9), "shift": torch.randn(1, 8)}
    pyanecc.compile(net, tmp_path / "net.hwx", example_inputs=tuple(inputs.values()))
    assert net.training and net.norm.num_batches_tracked == 0
    with pyanecc.Model(tmp_path / "net.hwx", "emulator") as model, torch.no_grad():
        outputs = model.run(inputs)
        for name, expected in net.eval()(**inputs).items():
            np.testing.assert_allclose(outputs[name], expected, atol=0.01)


def write_chain(path, gains):
    """Layers dense0, act0, dense1 and so on, with weights of those sizes."""
    onnx = pytest.importorskip("onnx")
    make, random, nodes, weights, x = onnx.helper, np.random.default_rng(0), [], [], "x"
    for i, gain in enumerate(gains):
        weight = random.standard_normal((256, 256), np.float32) * gain / 16
        weights.append(onnx.numpy_helper.from_array(weight, f"w{i}"))
        nodes.append(make.make_node("MatMul", [x, f"w{i}"], [f"h{i}"], f"dense{i}"))
        nodes.append(make.make_node("Relu", [f"h{i}"], [x := f"a{i}"], f"act{i}"))
    ends = [[make.make_tensor_value_info(n, onnx.TensorProto.FLOAT, ["n", 256])] for n in ("x", x)]
    graph = make.make_graph(nodes, "chain", *ends, weights)
    model = make.make_model(graph, opset_imports=[make.make_opsetid("", 17)], ir_version=8)
    onnx.save(model, path, save_as_external_data=True, location="weights.bin")
    return path


def test_compare_names_the_broken_layer(pyanecc_command, tmp_path):
    pytest.importorskip("onnxruntime")
    np.save(tmp_path / "x.npy", np.random.default_rng(1).standard_normal((3, 256)))
    broken = write_chain(tmp_path / "model.onnx", [300, 1, 1000, 1e-4])  # dense2 overflows fp16
    done = pyanecc_command("compare", broken, "--input", f"x={tmp_path}/x.npy", status=1)
    assert "the first layer to diverge is dense2 " in done.stdout
    assert "emulator" in done.stderr


def test_compare_shows_what_quantising_costs(pyanecc_command, tmp_path):
    pytest.importorskip("onnxruntime")
    model = write_chain(tmp_path / "model.onnx", [1, 1, 1])
    done = pyanecc_command("compare", model, "-D", "n=2", "--quantize", "int8")
    assert "fp16: no layer diverges" in done.stdout
    (row,) = [line for line in done.stdout.splitlines() if "(output)" in line and "%  " in line]
    plain, quantised = (float(cell.rstrip("%")) for cell in row.split()[-2:])
    assert plain < 0.2 < quantised < 3
