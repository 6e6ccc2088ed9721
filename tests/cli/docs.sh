# Runs the commands that the docs show. In a `console` block, a line that starts with "$ " is a command (a
# backslash continues it), and the lines after it are all that it prints, where "..." stands for anything.
# Commands that need a GPU, a download or root go in `sh` blocks.
. "$(dirname "$0")/lib.sh"
mkdir "$scratch/bin"
ln -s "$MLXRUN" "$scratch/bin/mlxrun"
PATH=$scratch/bin:$PATH
commands_run=0

# run_shown COMMAND OUTPUT
run_shown() {
  [ -n "$1" ] || return 0
  check "$page: $1"
  local status=0 pattern
  bash -o pipefail -c "$1" </dev/null >"$STDOUT" 2>&1 || status=$?
  [ $status = 0 ] || [[ $2 == *error:* ]] || fail "status $status"
  pattern=$(printf '%s' "$2" | sed -e 's/[][*?\\()|]/\\&/g' -e 's/ *\.\.\. */*/g')
  [[ $(cat "$STDOUT") == $pattern ]] || fail "the docs show:"$'\n'"$2"
  commands_run=$((commands_run + 1))
}

run_page() {
  local line command= output= is_inside=false
  while IFS= read -r line; do
    if ! $is_inside; then
      [ "$line" != '```console' ] || is_inside=true
    elif [[ $command == *\\ && -z $output ]]; then
      command+=$'\n'$line
    elif [[ $line == '$ '* || $line == '```' ]]; then
      run_shown "$command" "$output"
      command= output=
      if [ "$line" = '```' ]; then is_inside=false; else command=${line#'$ '}; fi
    else
      output+=$line$'\n'
    fi
  done <"$1"
}

for page in "$ROOT/README.md" "$ROOT"/docs/*.md "$ROOT/examples/README.md"; do
  cd "$(mktemp -d -p "$scratch")"
  cp -R "$ROOT/examples" .
  run_page "$page"
done
[ $commands_run -ge 20 ] || fail "only $commands_run commands were found"

# Dry runs stand in `sh` blocks because they need the CUDA toolkit, which any kind of GPU test implies.
if has_gpu; then
  page="a dry run"
  while IFS= read -r command; do
    run_shown "$command" "... kernels on cuda:0 (sm_90, ..."
  done < <(grep -h '^mlxrun .*--dry-run' "$ROOT"/docs/*.md)
fi
