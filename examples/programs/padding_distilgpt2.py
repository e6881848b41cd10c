"""Under numerics 2, padding and the key-value cache change no bit of distilgpt2's results.

samebits run --numerics 2 examples/programs/padding_distilgpt2.py
"""

from typing import Any

import transformers

import torch

NAME = "distilbert/distilgpt2"
NEW_TOKENS = 12
# Padding spreads the last prompt over two blocks of 256 keys, which changes its sums in numerics 1.
PROMPTS = [
    "The same seed gives",
    "A long prompt moves the short ones far to the right. " * 22 + "And so",
    "When two training runs differ, the first thing to ask is whether they had the same",
]

device = "cuda" if torch.cuda.is_available() else "cpu"
tokenizer = transformers.AutoTokenizer.from_pretrained(NAME, padding_side="left")
tokenizer.pad_token = tokenizer.eos_token
model: Any = transformers.AutoModelForCausalLM.from_pretrained(NAME).to(device)


def generate(prompts: list[str], **options: Any) -> tuple[torch.Tensor, torch.Tensor]:
    """The new tokens, and the logits that each was chosen from."""
    output = model.generate(
        **tokenizer(prompts, padding=True, return_tensors="pt").to(device),
        min_new_tokens=NEW_TOKENS,
        max_new_tokens=NEW_TOKENS,
        output_logits=True,
        return_dict_in_generate=True,
        pad_token_id=tokenizer.pad_token_id,
        **options,
    )
    return output.sequences[:, -NEW_TOKENS:], torch.stack(output.logits, 1)


def log_probabilities(logits: torch.Tensor, tokens: torch.Tensor) -> torch.Tensor:
    return logits.log_softmax(-1).gather(-1, tokens[..., None]).squeeze(-1)


def training_pass(prompt: str, answer: torch.Tensor) -> torch.Tensor:
    """As an RL trainer scores a sample: unpadded, in one pass, with gradients."""
    tokens = torch.cat([tokenizer(prompt, return_tensors="pt").input_ids[0].to(device), answer])
    logits = model(tokens[None], use_cache=False).logits[0]
    return log_probabilities(logits[-NEW_TOKENS - 1 : -1], answer)


tokens, logits = generate(PROMPTS, do_sample=False)
tokens_alone, logits_alone = zip(*(generate([p], do_sample=False) for p in PROMPTS), strict=True)
print("result: same greedy tokens alone and in a batch:", tokens.equal(torch.cat(tokens_alone)))
print("result: same logits alone and in a batch:", logits.equal(torch.cat(logits_alone)))

tokens, logits = generate(PROMPTS, do_sample=True)
trained = torch.stack(list(map(training_pass, PROMPTS, tokens)))
print(
    "result: the sampler agrees with the trainer:", trained.equal(log_probabilities(logits, tokens))
)
