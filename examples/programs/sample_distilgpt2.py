"""Samples from distilgpt2 with and without the key-value cache, and compares the logits."""

import hashlib

import transformers

import torch

NAME = "distilbert/distilgpt2"

device = "cuda" if torch.cuda.is_available() else "cpu"
tokenizer = transformers.AutoTokenizer.from_pretrained(NAME)
model = transformers.AutoModelForCausalLM.from_pretrained(NAME).to(device)
prompt = tokenizer("The same seed gives", return_tensors="pt").to(device)


def sample(use_cache: bool) -> tuple[str, torch.Tensor]:
    torch.manual_seed(0)
    output = model.generate(
        **prompt,
        max_new_tokens=16,
        do_sample=True,
        temperature=0.8,
        top_k=50,
        top_p=0.95,
        use_cache=use_cache,
        output_logits=True,
        return_dict_in_generate=True,
        pad_token_id=tokenizer.eos_token_id,
    )
    return tokenizer.decode(output.sequences[0]), torch.cat(output.logits).cpu()


text, logits = sample(use_cache=True)
print("result:", repr(text), hashlib.sha256(logits.numpy().tobytes()).hexdigest()[:16])
print("result: same logits without the cache:", logits.equal(sample(use_cache=False)[1]))
