#!/usr/bin/env bash
# wheel.sh PYTHON: pip builds pyanecc from a git URL of HEAD, and the wheel works in a fresh
# environment outside the checkout. PYTHON lends it torchvision, in place of a download.
# shellcheck source=testsuite/packaging/common.sh
. "$(dirname "$0")/common.sh"
lender=$1
cd "$work"

"$lender" -m venv fresh
PATH=$work/fresh/bin:$PATH
pip wheel -q --no-deps "git+file://$source_dir"
pip install -q --no-compile pyanecc-*.whl

cp "$source_dir/examples/layer.yaml" model.yaml
fresh/bin/anecc model.yaml -o model.hwx
fresh/bin/anedump model.hwx --check
fresh/bin/anerun model.hwx --random-inputs
python -c 'import pyanecc; print(pyanecc.Model("model.hwx").run({"x": [[1] * 64] * 8})["y"].shape)' |
    grep -Fx '(8, 32)'
{ pyanecc chat model.hwx --tokenizer . 2>&1 || true; } | grep -F "pip install 'pyanecc[chat]'"

packages='import sysconfig; print(sysconfig.get_path("purelib"))'
"$lender" -c "$packages" >"$(python -c "$packages")/lent.pth"
python - <<'END'
import pyanecc, torch, torchvision

torch.manual_seed(0)
net, x = torchvision.models.resnet18().eval(), torch.randn(1, 3, 64, 64)
pyanecc.compile(net, "resnet.hwx", example_inputs=(x,))
with pyanecc.Model("resnet.hwx") as model:
    got, expected = model.run({"x": x})["output"], net(x).detach().numpy()
assert abs(got - expected).max() < 0.02 * abs(expected).max()
END
