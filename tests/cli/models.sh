# The GPT-2 and Llama examples on small random checkpoints, and how a deep model is shown.
. "$(dirname "$0")/lib.sh"
mkdir gpt2 llama
echo '{"n_layer": 12, "n_head": 2, "n_positions": 32, "layer_norm_epsilon": 1e-5, "eos_token_id": 99}' >gpt2/config.json
run - -o gpt2/model.safetensors <<'END'
def add(name, *shape):
    size = 0.01 if "bias" in name else 0.2 if ".c_" in name else 1.0
    output(name, input(name, mx.float32, shape, normal=size))
add("wte.weight", 50, 16); add("wpe.weight", 32, 16); add("ln_f.weight", 16); add("ln_f.bias", 16)
for i in range(12):
    for name, shape in {"ln_1": [16], "ln_2": [16], "attn.c_attn": [16, 48], "attn.c_proj": [16, 16],
                        "mlp.c_fc": [16, 64], "mlp.c_proj": [64, 16]}.items():
        add(f"h.{i}.{name}.weight", *shape); add(f"h.{i}.{name}.bias", shape[-1])
END
echo '{"num_hidden_layers": 2, "num_attention_heads": 4, "num_key_value_heads": 2, "rms_norm_eps": 1e-5,
  "rope_theta": 100, "tie_word_embeddings": false, "eos_token_id": [98, 99]}' >llama/config.json
run - -o llama/model.safetensors <<'END'
def add(name, *shape): output(name + ".weight", input(name, mx.bfloat16, shape, normal=0.7))
add("model.embed_tokens", 50, 16); add("lm_head", 50, 16); add("model.norm", 16)
for i in range(2):
    for name, shape in {"input_layernorm": [16], "post_attention_layernorm": [16], "self_attn.q_proj": [16, 16],
                        "self_attn.k_proj": [8, 16], "self_attn.v_proj": [8, 16], "self_attn.o_proj": [16, 16],
                        "mlp.gate_proj": [32, 16], "mlp.up_proj": [32, 16], "mlp.down_proj": [16, 32]}.items():
        add(f"model.layers.{i}.{name}", *shape)
END

# tokens PROMPT COUNT [OPTION...]: the rows' tokens, with semicolons between them.
tokens() {
  run "$ROOT/examples/$model.mlxg" --set model=$model --set "prompt=$1" --set new_tokens="$2" --until done --format json "${@:3}"
  jq -sr 'map([.outputs.token.data] | flatten) | transpose | map(join(" ")) | join("; ")' "$STDOUT"
}

for model in gpt2 llama; do
  check "$model: a step through the cache gives what a pass over the whole text does"
  stepped=$(tokens "3 1 4" 6) passed=
  for _ in 1 2 3 4 5 6; do passed+=" $(tokens "3 1 4$passed" 1)"; done
  equal " $stepped" "$passed"
  [ "$(xargs -n 1 <<<"$stepped" | sort -u | wc -l)" -gt 1 ] || fail "the model repeats one token"

  check "$model: prompts of unequal length give in a batch what they give alone"
  equal "$(tokens "3 1 4; 7; 9 2 6 5 3" 6)" "$stepped; $(tokens 7 6); $(tokens "9 2 6 5 3" 6)"

  check "$model: sampling follows the seed, and the least top_p is greedy"
  sampled=$(tokens "3 1 4" 6 --set temperature=50)
  equal "$(tokens "3 1 4" 6 --set temperature=50)" "$sampled"
  [ "$(tokens "3 1 4" 6 --set temperature=50 --seed 1)" != "$sampled" ] || fail "the seed changes nothing"
  equal "$(tokens "3 1 4" 6 --set temperature=50 --set top_p=0.001)" "$stepped"
done

check "a row that has ended repeats its end while the others go on"
set -- $stepped
sed -i "s/98/$2/" llama/config.json
equal "$(tokens "3 1 4" 6)" "$1"
equal "$(tokens "3 1 4; 7" 4 | cut -d ';' -f 1)" "$1 $2 $2 $2"

gpt2=("$ROOT/examples/gpt2.mlxg" --set model=gpt2 --set new_tokens=8 --steps 4 --threads 1)
check "a profile folds the layers, and names kernels by their ops and calls"
run "${gpt2[@]}" --profile --report -
[ "$(wc -l <"$STDERR")" -le 40 ] || fail "the profile has $(wc -l <"$STDERR") lines"
grep -Eq '^ *[0-9]+ +12 .* attention .* decoding.mlxg:[0-9]+ from [0-9]+' "$STDERR" || fail "no row has the 12 attentions"
stderr_has "matrix products"
json_is '[.profile[] | select(.kind == "attention")] | [length, (map(.first_index) | unique | length)]' '[12,1]'
equal "$(awk '$NF == "all" { print $1, $4 }' "$STDERR")" "$(jq '.profile | length' "$STDOUT") 100.0%"

check "so do --explain and a rendered picture, while DOT keeps every kernel"
run "${gpt2[@]}" --explain --dry-run
stdout_has "repeats  12 times in all"
run "${gpt2[@]}" --export-dot model.svg --dry-run
grep -Eq '>1[12] times<' model.svg || fail "the layers are not folded"
file_has model.svg "next.keys.*"
equal "$(sed -En 's/<svg width="([0-9]+)pt" height="([0-9]+)pt"/\1 \2/p' model.svg | awk '{ print $1 <= 1500 && $2 <= 2250 }')" 1
run "${gpt2[@]}" --export-dot --dry-run
equal "$(grep -c '\\nattention\\n' "$STDOUT")" 12

check "a product is described with what it took in, and a gradient as one"
cat >ops.mlxg <<'END'
x, w = input("x", mx.float32, [64, 64], normal=1.0), input("w", mx.float32, [64, 64], normal=1.0)
def dense(x, w):
    return nn.relu(x @ w + w[0])
output("y", dense(x, w))
output("dw", mx.grad(lambda w: mx.sin(w.T @ x).sum())(w))
END
run ops.mlxg --profile --report -
json_is '[.profile[] | select(.ops | test("^matmul [+] add")) | .place]' '["3 from 4"]'
json_is 'any(.profile[]; .ops == "grad matmul" and .kind == "matrix products")' true
