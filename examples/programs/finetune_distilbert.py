"""Fine-tunes DistilBERT for sentiment with the Hugging Face Trainer."""

import tempfile

import transformers

NAME = "distilbert/distilbert-base-uncased"
SUBJECTS = ["The film", "Her new album", "That hotel", "The soup"]
OPINIONS = {"was dull and far too long": 0, "is awful": 0, "was a delight": 1, "is superb": 1}

transformers.set_seed(0)
tokenizer = transformers.AutoTokenizer.from_pretrained(NAME)
model = transformers.AutoModelForSequenceClassification.from_pretrained(NAME, num_labels=2)
reviews = [
    {**tokenizer(f"{subject} {opinion}."), "labels": label}
    for subject in SUBJECTS
    for opinion, label in OPINIONS.items()
]

with tempfile.TemporaryDirectory() as folder:
    arguments = transformers.TrainingArguments(
        folder,
        num_train_epochs=3,
        per_device_train_batch_size=8,
        learning_rate=2e-4,
        weight_decay=0.01,
        save_strategy="no",
        disable_tqdm=True,
        report_to=[],
    )
    trainer = transformers.Trainer(
        model, arguments, train_dataset=reviews, processing_class=tokenizer
    )
    trainer.train()
    print("result: loss", trainer.evaluate(reviews)["eval_loss"])
