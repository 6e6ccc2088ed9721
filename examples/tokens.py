"""Turns text into token ids and back, for the language models here. Needs `pip install 'tokenizers<1'`.

tokens.py MODEL_FOLDER "some text"...    prints the ids, with a semicolon between prompts
tokens.py MODEL_FOLDER                   reads mlxrun's --format json, a step a line, and prints the text
"""

import json
import sys

from tokenizers import Tokenizer
from tokenizers.decoders import DecodeStream

tokenizer = Tokenizer.from_file(f"{sys.argv[1]}/tokenizer.json")
if len(sys.argv) > 2:
    print("; ".join(" ".join(map(str, tokenizer.encode(text).ids)) for text in sys.argv[2:]))
else:
    stream = DecodeStream(skip_special_tokens=True)
    batch_steps = []
    for line in sys.stdin:
        token = json.loads(line)["outputs"]["token"]["data"]
        if isinstance(token, list):
            batch_steps.append(token)
        else:
            print(stream.step(tokenizer, token) or "", end="", flush=True)
    print(*(tokenizer.decode(list(ids)) for ids in zip(*batch_steps, strict=True)), sep="\n")
