# The folders of src include one another in one direction, as docs/architecture.md says.
. "$(dirname "$0")/lib.sh"

# A folder, then all that it and the folders in it may include. The longest match counts, on both sides.
cat >allowed <<'END'
base
graph          base
io             base graph
ops            base graph
read           base graph io ops
compile        base graph
compile/passes base graph compile
compile/fusion base graph compile
compile/lower  base graph compile compile/fusion
compile/plan   base graph compile compile/fusion compile/lower
cpu            base graph compile
cuda           base graph compile
run            base graph io ops read compile
report         base graph io ops read compile run
cli            base graph io ops read compile run report
END

# Prints the includes under the current folder that go against the table. compile/compile.c drives the stages.
violations() {
  grep -r --include='*.[ch]' --include='*.cuh' '^#include ".*/' -- * | awk -F '[:" ]+' '
    function layer(path) {
      while (!(path in may) && sub(/\/[^\/]*$/, "", path)) {}
      return path
    }
    NR == FNR { may[$1] = " " $0 " "; next }
    $1 != "compile/compile.c" && !index(may[layer($1)], " " layer($3) " ") { print $1 " includes " $3 }
  ' "$scratch/work/allowed" -
}

check "the sources keep to the layers"
equal "$(cd "$ROOT/src" && violations)" ""

check "an include against the layers is found"
mkdir -p bad/compile/passes/deep bad/graph
echo '#include "compile/fusion/groups.h"' >bad/compile/passes/deep/a.c
printf '#include "%s"\n' base/vec.h graph/packed/bits.h compile/plan.h >bad/graph/b.h
equal "$(cd bad && violations)" "compile/passes/deep/a.c includes compile/fusion/groups.h
graph/b.h includes compile/plan.h"
