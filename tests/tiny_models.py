"""Random models, small enough to train in a test, with SmolVLM's template and commonest tokens."""

import json
from pathlib import Path

TOKENS = 2000
LAYERS = {"hidden_size": 16, "intermediate_size": 32, "num_attention_heads": 2}
LANGUAGE = {"num_hidden_layers": 2, "num_key_value_heads": 1, "initializer_range": 0.2, **LAYERS}


def _tokenizer(real):
    from tokenizers import Tokenizer
    from transformers import PreTrainedTokenizerFast

    whole = json.loads(Path(real, "tokenizer.json").read_text())
    model = whole["model"]
    model["vocab"] = kept = {piece: n for piece, n in model["vocab"].items() if n < TOKENS}
    model["merges"] = [pair for pair in model["merges"] if "".join(pair) in kept]
    return PreTrainedTokenizerFast(
        tokenizer_object=Tokenizer.from_str(json.dumps(whole)),
        bos_token="<|im_start|>",
        eos_token="<end_of_utterance>",
        pad_token="<|im_end|>",
        chat_template=json.loads(Path(real, "chat_template.json").read_text())["chat_template"],
    )


def write_tiny_lm(folder, real):
    import transformers

    tokenizer = _tokenizer(real)
    config = transformers.LlamaConfig(vocab_size=len(tokenizer), **LANGUAGE)
    transformers.LlamaForCausalLM(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return f"hf:{folder}"


def write_tiny_vlm(folder, real, **language):
    import torch
    import transformers

    tokenizer, size = _tokenizer(real), {"longest_edge": 32}
    tokenizer.save_pretrained(folder)
    images = json.loads(Path(real, "preprocessor_config.json").read_text())
    images |= {"size": size, "max_image_size": size}
    Path(folder, "preprocessor_config.json").write_text(json.dumps(images))
    Path(folder, "processor_config.json").write_text('{"image_seq_len": 4}')
    config = transformers.Idefics3Config(
        vision_config={**LAYERS, "num_hidden_layers": 1, "image_size": 32, "patch_size": 8},
        text_config={"model_type": "llama", "vocab_size": len(tokenizer), **LANGUAGE} | language,
        image_token_id=tokenizer.convert_tokens_to_ids("<image>"),
        scale_factor=2,
        pad_token_id=tokenizer.pad_token_id,
    )
    torch.manual_seed(0)
    transformers.Idefics3ForConditionalGeneration(config).save_pretrained(folder)
    return f"hf:{folder}"
