# import: where modules are found, when they run, and what may wait.
. "$(dirname "$0")/lib.sh"

put() {
  mkdir -p "$(dirname "$1")"
  printf '%s\n' "${@:2}" >"$1"
}
site=$scratch/site
done='output("done", 1)'

put "$site/pkg/__init__.py" 'print("package ran")' 'from .tool import tool' 'VERSION = 3'
put "$site/pkg/tool.py" 'def tool(): return "function"'
put "$site/pkg/models/base.py" 'print("base ran")' 'SCALE = 2' '_hidden = 1' 'def fail(x): return x.shape[9]'
put "$site/pkg/models/net.py" 'from . import base' 'from .base import *' 'def scaled(x): return SCALE * x' \
  'def broken(x): return base.fail(x)' 'if __name__ == "__main__": 1 / 0'

check "a module runs once, with globals of its own, and its package's text does not"
put main.mlxg 'from pkg.models.net import scaled' 'import pkg.models.base' 'import pkg.models.net as net' 'SCALE = 5' \
  'assert pkg.models.base is net.base and not hasattr(net, "_hidden")' \
  'assert (__name__, net.__name__) == ("__graph__", "pkg.models.net")' 'output("y", scaled(mx.array(4)))'
run main.mlxg --path "$site" --format json
json_is .outputs.y.data 8
stderr_is "base ran"

check "a package runs when a name of its own is used, which then wins over a file"
put main.mlxg 'from pkg import tool, VERSION' 'assert (tool(), VERSION) == ("function", 3)' "$done"
run main.mlxg --path "$site"
stderr_is "package ran"
put main.mlxg 'from pkg import tool, VERSION, absent' "$done"
run main.mlxg --path "$site"
stderr_is ""

check "beside the graph comes before --path, and .mlxg is a module too"
put "$site/shared/__init__.py" 'WHERE = "site"'
put graphs/shared.mlxg 'WHERE = "beside"'
put graphs/main.mlxg 'import importlib' 'print(importlib.import_module("shared").WHERE)' "$done"
run graphs/main.mlxg --path "$site"
stderr_is "beside"

check "mlx is always the built-in one"
put "$site/mlx/nn/__init__.py" '1 / 0'
put main.mlxg 'import mlx.nn' 'from mlx import core' 'assert mlx.nn.Linear is nn.Linear and core is mx' "$done"
run main.mlxg --path "$site"

check "an error in an imported file shows the chain of calls"
put main.mlxg 'from pkg.models.net import broken' 'broken(mx.zeros(2))'
refuses "$site/pkg/models/base.py:4:28: error: index 9" main.mlxg --path "$site"
stderr_has "(called from $site/pkg/models/net.py:4, from main.mlxg:2)"

check "what is missing matters only once it is used, and then names the cause"
put partly.py 'import torch' 'from absent.inner import thing' 'KERNEL = mx.fast.metal_kernel()' \
  'class Twin(torch.nn.Module): pass' 'def fine(): return 1' 'def needs(): return KERNEL is None'
put main.mlxg 'from partly import Twin, thing, fine, needs' 'output("y", fine())' 'param("use") and [lambda: Twin, lambda: thing, needs][param("use") - 1]()'
run main.mlxg --set use=0
refuses "no module 'torch' is built in, beside the graph or under a --path (partly.py:1)" main.mlxg --set use=1
refuses "no module 'absent.inner'" main.mlxg --set use=2
refuses "cannot use 'KERNEL': mx.fast has no 'metal_kernel'" main.mlxg --set use=3

check "a real error in a module does not wait"
put wrong.py 'X = 1 / 0'
put main.mlxg 'import wrong' "$done"
refuses "wrong.py:1:7: error: division by zero (called from main.mlxg:1)" main.mlxg
put main.mlxg 'from partly import fnie' "$done"
refuses "partly has no 'fnie'; did you mean 'fine'?" main.mlxg

check "modules may import each other"
put even.py 'import odd' 'def test(n): return n == 0 or odd.test(n - 1)'
put odd.py 'import even' 'def test(n): return n != 0 and even.test(n - 1)'
put main.mlxg 'import even' 'assert even.test(6) and not even.test(3)' "$done"
run main.mlxg

check "a module is a file that the run reads: confined, and never replaced"
ln -s "$site/pkg/tool.py" linked.py
put linking.mlxg 'import linked' "$done"
refuses "--allow-read" linking.mlxg
refuses "odd.py" main.mlxg --export-json odd.py
