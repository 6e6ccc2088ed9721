# What a graph may read.
. "$(dirname "$0")/lib.sh"
mkdir -p private job/sub job/.hidden elsewhere
echo '{"token": "planted"}' | tee private/keys.json job/.env job/.hidden/keys.json >job/sub/open.json
echo 'output("w", mx.ones([2]))' | run - -o private/w.safetensors -o private/w.npy
echo 'output(load_json(param("folder", "") + param("file"))["token"], 1)' >elsewhere/named.mlxg
cd job

denied() {
  refuses "--allow-read" "$@"
  stderr_lacks planted
}
loading() { printf 'output(load_json("%s")["token"], 1)\n' "$1" >g.mlxg; }

check "a graph reads under its own folder, by any spelling"
ln -s sub/open.json inner.json
for path in sub/open.json ./sub/../sub/open.json inner.json "$PWD/sub/open.json" ../job/sub/open.json; do
  loading "$path"
  run g.mlxg
  stdout_has planted
done

check "but not outside it, through a link or a hidden name, and it cannot tell what exists there"
ln -s ../private/keys.json out.json
ln -s ../private folder
ln -s .env plain.json
ln -s ../private/absent.json dangling.json
for path in ../private/keys.json ../private/absent.json ../absent/keys.json out.json folder/keys.json .env \
  .hidden/keys.json plain.json dangling.json sub/../../private/keys.json; do
  loading "$path"
  denied g.mlxg
  stderr_has "'$path'"
done

check "every way of naming a file is held to that"
for line in 'include("../private/keys.json")' 'mx.load("../private/w.npy")' 'ext.load_gguf("out.json")' \
  'input("w", mx.float32, [2], file="../private/w.npy")' 'mx.load("folder")'; do
  echo "$line" | denied -
done
echo '{"inputs": [{"name": "w", "dtype": "f32", "shape": [2], "file": "folder/w.npy"}], "outputs": ["w"]}' | denied -
mkdir shards
ln -s ../../private/w.safetensors shards/w.safetensors
echo 'output("w", mx.load("shards")["w"])' | denied -
echo 'output("w", input("w", mx.float32, [2], file="shards"))' | denied -

check "--allow-read and --path open a folder, and no more"
loading ../private/keys.json
run g.mlxg --allow-read ../private
run g.mlxg --path ../private
loading ../elsewhere/../private/keys.json
denied g.mlxg --allow-read ../elsewhere

check "a path from --set is open, links and all, and is also looked for in the current folder"
run ../elsewhere/named.mlxg --set file=../private/keys.json
run ../elsewhere/named.mlxg --set folder=sub/ --set file=open.json
stdout_has planted
echo 'output("w", mx.load(param("model"))["w"])' | run - --set model=shards

check "a snapshot in a Hugging Face cache reaches its blobs, and nothing else"
model=../.cache/hub/models--a--b
mkdir -p $model/blobs $model/snapshots/1
cp sub/open.json $model/blobs/abc
cp sub/open.json ../.cache/token
ln -s ../../blobs/abc $model/snapshots/1/config.json
loading config.json
cp g.mlxg $model/blobs/def
ln -s ../../blobs/def $model/snapshots/1/g.mlxg
run $model/snapshots/1/g.mlxg
ln -sf ../../../../token $model/snapshots/1/config.json
denied $model/snapshots/1/g.mlxg
