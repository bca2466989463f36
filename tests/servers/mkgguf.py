"""Makes the test models from a SmolLM2 folder, with the `gguf` package alone.

Without --rules it converts the real weights to Q8_0. With --rules it builds a scripted model:
not a language model, but one layer of set weights that gives fixed replies, so that tool calls
pass through the servers' real templates and parsers.

The rules are [[trigger, reply], ...]. The model gives the reply of the last rule whose trigger is
anywhere in the prompt. The first rule is the default, and its trigger is ignored.
"""

import argparse
import json
import re
import struct
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from gguf.vocab import bytes_to_unicode
from numpy.typing import NDArray

Tensor = NDArray[np.float32]

HEAD_SIZE = 64
# The last dimension of a head barely rotates at a huge RoPE base, so position doesn't matter there.
STILL = HEAD_SIZE - 1
HUGE_ROPE_BASE = 1e9
# The dimension that is 1 for every token, and so serves as a bias.
ONE = 0


@dataclass
class Model:
    tensors: dict[str, Tensor]
    context: int
    width: int
    layers: int
    feed_forward: int
    heads: int
    kv_heads: int
    rope_base: float


class Vocabulary:
    """SmolLM2's tokens, and any that a scripted model adds."""

    def __init__(self, tokenizer: dict[str, Any]) -> None:
        self.ids: dict[str, int] = dict(tokenizer["model"]["vocab"])
        self.types = [gguf.TokenType.NORMAL] * len(self.ids)
        for token in tokenizer["added_tokens"]:
            self.types[token["id"]] = gguf.TokenType.CONTROL
        merges = tokenizer["model"]["merges"]
        self.merges = [merge if isinstance(merge, str) else " ".join(merge) for merge in merges]

    def add_trigger(self, text: str) -> int:
        """A user-defined token is matched whole, wherever it stands in a prompt."""
        if text in self.ids:
            raise SystemExit(f"the trigger {text!r} is already a token; choose another")
        return self._add(text, gguf.TokenType.USER_DEFINED)

    def add_piece(self, text: str) -> int:
        """No merge leads to a new normal token, so the model can say it but never reads it."""
        alphabet = bytes_to_unicode()
        return self._add("".join(alphabet[byte] for byte in text.encode()), gguf.TokenType.NORMAL)

    def _add(self, text: str, kind: gguf.TokenType) -> int:
        if text not in self.ids:
            self.ids[text] = len(self.types)
            self.types.append(kind)
        return self.ids[text]


def read_safetensors(path: Path) -> dict[str, Tensor]:
    raw = path.read_bytes()
    start = 8 + struct.unpack_from("<Q", raw)[0]
    header = json.loads(raw[8:start])
    header.pop("__metadata__", None)
    tensors = {}
    for name, entry in header.items():
        if entry["dtype"] != "BF16":
            raise SystemExit(f"{path}: {name} is {entry['dtype']}, not BF16")
        begin, end = entry["data_offsets"]
        # A bfloat16 is the upper half of a float32.
        halves = np.frombuffer(raw[start + begin : start + end], np.uint16)
        tensors[name] = (halves.astype(np.uint32) << 16).view(np.float32).reshape(entry["shape"])
    return tensors


def interleave_halves(tensor: Tensor, heads: int) -> Tensor:
    """ggml rotates adjacent pairs of a head, where Hugging Face rotates its halves."""
    return tensor.reshape(heads, 2, -1, tensor.shape[1]).swapaxes(1, 2).reshape(tensor.shape)


def real_model(folder: Path, config: dict[str, Any]) -> Model:
    model = Model(
        tensors={},
        context=config["max_position_embeddings"],
        width=config["hidden_size"],
        layers=config["num_hidden_layers"],
        feed_forward=config["intermediate_size"],
        heads=config["num_attention_heads"],
        kv_heads=config["num_key_value_heads"],
        rope_base=config["rope_theta"],
    )
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, model.layers)
    for name, tensor in read_safetensors(folder / "model.safetensors").items():
        ggml_name = names.get_name(name, try_suffixes=(".weight",))
        if ggml_name is None:
            raise SystemExit(f"{name} is not a tensor of a Llama model")
        if "q_proj" in name:
            tensor = interleave_halves(tensor, model.heads)
        elif "k_proj" in name:
            tensor = interleave_halves(tensor, model.kv_heads)
        model.tensors[ggml_name] = tensor
    return model


def split_reply(reply: str, triggers: list[str]) -> list[str]:
    """Cuts a reply into distinct pieces, since each piece alone must tell which comes next.

    A repeat, a blank or a trigger is glued to what precedes it.
    """
    pieces: list[str] = []
    pending = ""
    for part in reversed(re.findall(r"\s*(?:</?\w+>|\w+|[^\w\s<]+|<)|\s+", reply)):
        pending = part + pending
        if pending.strip() and pending not in triggers and pending not in pieces:
            pieces.insert(0, pending)
            pending = ""
    # Nothing precedes the start of the reply, so a leftover there takes in what follows.
    while pending:
        pending += pieces.pop(0)
        if pending not in pieces:
            pieces.insert(0, pending)
            pending = ""
    return pieces


def zeros(*shape: int) -> Tensor:
    return np.zeros(shape, np.float32)


def whole_heads(size: int) -> int:
    return -(-size // HEAD_SIZE) * HEAD_SIZE


class Script:
    """The rules as tokens, and what each dimension of the scripted model's state means."""

    def __init__(self, rules: list[list[str]], vocabulary: Vocabulary, end_of_turn: int) -> None:
        triggers = [trigger for trigger, _ in rules[1:]]
        if len(triggers) > STILL:
            raise SystemExit(f"{len(triggers)} triggers are too many; the limit is {STILL}")
        self.triggers = [vocabulary.add_trigger(trigger) for trigger in triggers]
        self.default, *self.replies = (
            [*map(vocabulary.add_piece, split_reply(reply, triggers)), end_of_turn]
            for _, reply in rules
        )
        tokens = dict.fromkeys(token for reply in [self.default, *self.replies] for token in reply)
        count = len(triggers)
        # Per trigger: this token is it; it is the top one in the prompt.
        self.is_trigger = range(1, 1 + count)
        self.fired = range(1 + count, 1 + 2 * count)
        # Per piece: this token is it; it comes next.
        self.saw = {token: self.fired.stop + 2 * index for index, token in enumerate(tokens)}
        self.say = {token: dimension + 1 for token, dimension in self.saw.items()}
        self.width = whole_heads(self.fired.stop + 2 * len(tokens))


def embeddings(script: Script, tokens: int) -> dict[str, Tensor]:
    """A next piece outbids a fired rule's first piece, which outbids the default's."""
    embed, output = zeros(tokens, script.width), zeros(tokens, script.width)
    embed[:, ONE] = 1
    output[script.default[0], ONE] = 60
    for rule, token in enumerate(script.triggers):
        embed[token, script.is_trigger[rule]] = 1
        output[script.replies[rule][0], script.fired[rule]] = 150
    for token in script.saw:
        embed[token, script.saw[token]] = 1
        output[token, script.say[token]] = 200
    return {"token_embd": embed, "output": output}


def attention(script: Script) -> dict[str, Tensor]:
    """One head attends to the latest rule's trigger in the prompt, and marks that rule as fired."""
    query, key, value, output = (zeros(script.width, script.width) for _ in range(4))
    query[STILL, ONE] = 1
    for rule, dimension in enumerate(script.is_trigger):
        key[STILL, dimension] = 400 * (rule + 1)
        # Undoes the norm, which shrinks a state of two ones by this much.
        value[rule, dimension] = 2**0.5
        output[script.fired[rule], rule] = 1
    return {"attn_q": query, "attn_k": key, "attn_v": value, "attn_output": output}


def feed_forward(script: Script) -> dict[str, Tensor]:
    """A unit for each step of each reply: when its rule holds and it sees a piece, say the next."""
    steps = [
        (rule, current, following)
        for rule, reply in [(None, script.default), *enumerate(script.replies)]
        for current, following in pairwise(reply)
    ]
    units = whole_heads(len(steps))
    gate, up = zeros(units, script.width), zeros(units, script.width)
    down = zeros(script.width, units)
    up[:, ONE] = 1
    for unit, (rule, current, following) in enumerate(steps):
        gate[unit, script.saw[current]] = 100
        down[script.say[following], unit] = 1
        if rule is None:
            gate[unit, ONE] = -50
            gate[unit, list(script.fired)] = -100
        else:
            gate[unit, ONE] = -150
            gate[unit, script.fired[rule]] = 100
    return {"ffn_gate": gate, "ffn_up": up, "ffn_down": down}


def scripted_model(script: Script, tokens: int) -> Model:
    norm = np.full(script.width, script.width**-0.5, np.float32)
    block = {"attn_norm": norm, **attention(script), "ffn_norm": norm, **feed_forward(script)}
    tensors = {**embeddings(script, tokens), "output_norm": norm}
    tensors |= {f"blk.0.{name}": tensor for name, tensor in block.items()}
    return Model(
        tensors={f"{name}.weight": tensor for name, tensor in tensors.items()},
        context=32768,
        width=script.width,
        layers=1,
        feed_forward=len(block["ffn_up"]),
        heads=script.width // HEAD_SIZE,
        kv_heads=script.width // HEAD_SIZE,
        rope_base=HUGE_ROPE_BASE,
    )


def write_gguf(
    path: Path, model: Model, vocabulary: Vocabulary, config: dict[str, Any], template: str
) -> None:
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_name(path.stem)
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)
    writer.add_context_length(model.context)
    writer.add_embedding_length(model.width)
    writer.add_block_count(model.layers)
    writer.add_feed_forward_length(model.feed_forward)
    writer.add_head_count(model.heads)
    writer.add_head_count_kv(model.kv_heads)
    writer.add_rope_freq_base(model.rope_base)
    writer.add_rope_dimension_count(model.width // model.heads)
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])

    writer.add_vocab_size(len(vocabulary.ids))
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(sorted(vocabulary.ids, key=vocabulary.ids.__getitem__))
    writer.add_token_types(vocabulary.types)
    writer.add_token_merges(vocabulary.merges)
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    writer.add_chat_template(template)

    q8 = gguf.GGMLQuantizationType.Q8_0
    for name, tensor in model.tensors.items():
        if tensor.ndim == 1:
            writer.add_tensor(name, tensor)
        else:
            writer.add_tensor(name, gguf.quantize(tensor, q8), raw_dtype=q8)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path, help="SmolLM2's files")
    parser.add_argument("out", type=Path, help="the GGUF file to write")
    parser.add_argument("--template", type=Path, help="a chat template in place of SmolLM2's own")
    parser.add_argument("--rules", type=Path, help="build a scripted model from these rules")
    args = parser.parse_args()

    config = read_json(args.folder / "config.json")
    vocabulary = Vocabulary(read_json(args.folder / "tokenizer.json"))
    if args.template:
        template = args.template.read_text(encoding="utf-8")
    else:
        template = read_json(args.folder / "tokenizer_config.json")["chat_template"]
    if args.rules:
        script = Script(read_json(args.rules), vocabulary, config["eos_token_id"])
        model = scripted_model(script, len(vocabulary.ids))
    else:
        model = real_model(args.folder, config)
    write_gguf(args.out, model, vocabulary, config, template)


if __name__ == "__main__":
    main()
